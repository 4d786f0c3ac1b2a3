"""Splitting documents and ranking passages. Public, and free of I/O."""

from blackboard.text.document import Document, Format, Passage, Section, sentences, split
from blackboard.text.ranking import (
    Ranking,
    WordIndex,
    fuse,
    near_duplicates,
    rank_by_headings,
    rank_by_meaning,
)
from blackboard.text.words import Phrases, language, terms

__all__ = [
    "Document",
    "Format",
    "Passage",
    "Phrases",
    "Ranking",
    "Section",
    "WordIndex",
    "fuse",
    "language",
    "near_duplicates",
    "rank_by_headings",
    "rank_by_meaning",
    "sentences",
    "split",
    "terms",
]
