"""Who may use the gateway and the console: tokens and sign-in sessions."""
