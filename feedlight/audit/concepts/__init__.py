"""Words that describe an image finding. Requires the `pretrained` extra at run time."""

from feedlight.audit.concepts.naming import DEFAULT_CONCEPT_MODEL, ConceptNamer

__all__ = ["DEFAULT_CONCEPT_MODEL", "ConceptNamer"]
