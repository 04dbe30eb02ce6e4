"""The real LiteLLM, kept from fetching its tables."""

import pytest


@pytest.fixture
def litellm(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    import litellm

    monkeypatch.setattr(litellm, "suppress_debug_info", True)
    yield litellm
    litellm.logging_callback_manager._reset_all_callbacks()
