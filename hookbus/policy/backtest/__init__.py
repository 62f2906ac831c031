"""What HOOKS would have done with recorded events.

sources       the events: from a file, an archive, the result stream or a coding agent's transcripts
transcripts   the formats in which coding agents save their sessions
past_facts    what a transcript tells of the files that a command deletes
replay        one set of hooks on a throwaway bus, with the events' own clock
blind_spots   which hooks read something that a record has masked or cut
run           every event through the replay, beside what it is compared with
tally         the counts and examples for a report
"""
