"""Metadata is in pyproject.toml. This file adds what that cannot say: rules/ ships inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["blackboard*", "agents_plugins*"]), "blackboard.shipped_rules"],
    package_dir={"blackboard.shipped_rules": "rules"},
    package_data={"": ["py.typed", "*.yaml", "*.json", "*.md", "templates/**/*", "static/**/*"]},
)
