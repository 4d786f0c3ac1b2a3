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
from blackboard.text.topics import Topic, TopicFinder
from blackboard.text.words import Phrases, language, terms

__all__ = [
    "Document",
    "Format",
    "Passage",
    "Phrases",
    "Ranking",
    "Section",
    "Topic",
    "TopicFinder",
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
