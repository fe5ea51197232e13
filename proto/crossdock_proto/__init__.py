"""The contracts: every event, command and API body, as pydantic models."""
