"""The tier of each model that the starter is fitted on.

A tier comes from a model's size or its maker's positioning, never from its scores:
small is under 30 billion parameters; medium is 30 to 120 billion, or a maker's budget line; large is a maker's
flagship; frontier is a model that reasons at length before it answers.
"""

from config.settings import Tier

_MEMBERS: dict[Tier, tuple[str, ...]] = {
    "small": (
        "gemma-2-9b-it",
        "gemma-2-27b-it",
        "gemma-3-27b",
        "Meta-Llama-3.1-8B-Instruct",
        "Mistral-7B-Instruct-v0.2",
        "Phi-3-mini-4k-instruct",
        "Qwen1.5-7B-Chat",
    ),
    "medium": (
        "c4ai-command-r-v01",
        "claude-3-5-haiku-20241022",
        "claude-3-haiku-20240307",
        "gemini-1.5-flash",
        "gemini-1.5-flash-002",
        "gpt-3.5-turbo-0125",
        "gpt-4o-mini-2024-07-18",
        "llama-3.3-70b",
        "llama-4-scout",
        "Meta-Llama-3-70B-Instruct",
        "Meta-Llama-3.1-70B-Instruct",
        "Mixtral-8x7B-Instruct-v0.1",
        "Qwen1.5-72B-Chat",
        "Qwen2-72B-Instruct",
    ),
    "large": (
        "claude-3-5-sonnet-20240620",
        "claude-3-5-sonnet-20241022",
        "claude-3-opus-20240229",
        "claude-sonnet-4",
        "deepseek-v2.5-0908",
        "gemini-1.5-pro",
        "gemini-1.5-pro-002",
        "gpt-4o-2024-05-13",
        "gpt-4o-2024-08-06",
        "jamba-1.5-large",
        "Llama-3.1-405B-Inst",
        "llama-4-maverick",
        "Mistral-Large-2",
    ),
    "frontier": ("deepseek-r1", "o3-mini"),
}
TIER_OF = {model: tier for tier, members in _MEMBERS.items() for model in members}
