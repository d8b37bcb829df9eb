"""Rebuild the token table that ships with the package. Needs the `transformers` extra."""

from safetensors.numpy import save

from models.encoders.token_table import BASE_TABLE, build_table
from models.files import write_atomically

write_atomically(BASE_TABLE, save(build_table("sentence-transformers/all-MiniLM-L12-v2")))
