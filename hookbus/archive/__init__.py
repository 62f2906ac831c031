"""A lasting record on disk: results and admin acts, in daily files of hash-chained lines.

files       the format of the lines, and their folder
head        where the chain has got to, and its copy on the bus
streams     what there is to archive, in order of time
writer      finds where to go on, and appends lines
archiver    the loop, with retention
verifying   checks a folder against itself and the head
"""
