"""The protocols beside Chat Completions.

Chat's shapes are the shared representation: each protocol is translated to and from them, never to another directly.
Where caller and upstream speak the same protocol, the original passes through and its translation is only observed.
"""
