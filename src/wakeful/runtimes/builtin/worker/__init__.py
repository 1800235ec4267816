"""The child that talks to models. Only it may import pydantic-ai and the providers' SDKs."""
