"""What a written file holds, apart from how it is stored and when it was written.

`reader.read` recognises a format by its first bytes and gives the file as `parts`. Each format is
read with the library that the program's interpreter has for it.
"""
