"""The capture format. Start at records.py, which has the lines of a file.

To write, folder.py picks a file, writer.py makes a call's lines, and disk.py appends them. splitter.py cuts each body
into pieces, and new_text.py keeps those that the file lacks. To read, pool.py and file_pool.py put the pieces together
again for `replay.ingest.readers.capture`.
"""
