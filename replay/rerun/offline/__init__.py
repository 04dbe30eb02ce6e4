"""`replay run --replies`. Start at rerun.py.

diverting.py, environment.py and dummies.py run in any Python that the program starts, so they and all that they import
use only the standard library.
"""
