"""What HOOKS would have done with recorded events.

sources       the events: from a file, an archive or the result stream
transcripts   the events in the sessions that coding agents save
past_facts    what a transcript tells of the files that a command deletes
replay        one set of hooks on a throwaway bus, with the events' own clock
blind_spots   which hooks read something that a record has masked or cut
run           every event through the replay, beside what it is compared with
summary       the counts and examples for a report
"""
