"""A lasting record on disk: results and admin acts, in daily files of hash-chained lines.

lines, files     the format, which docs/archive.md describes
head             where the chain has got to, and its copy on the bus
streams          what there is to archive, in order of time; record_json writes a result
writer           appends lines; recovery finds where to go on
archiver         the loop, with retention
verifying        checks a folder against itself and the head
"""
