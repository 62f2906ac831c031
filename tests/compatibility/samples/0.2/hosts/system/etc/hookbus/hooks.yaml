version: 1
hooks: []
