"""From a TARGET to calls in order. Start at `read` in targets.py.

files.py opens each file or archive. records.py recognises its format, and feeds it to a reader from `readers/`. That
hands its calls to an `Intake` (intake.py), and ordering.py sorts them. follow.py does the same for a log that is still
being written, places.py for some sessions of a large one, and importer.py copies the calls into the capture folder.
"""
