"""One adapter for each HTTP library, and wrappers for LangChain. httpx.py is a short example."""
