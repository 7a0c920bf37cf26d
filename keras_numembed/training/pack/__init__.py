"""Training many whole networks side by side, and choosing an ensemble of their snapshots.

The idea is TabPack's (Yandex Research, 2026, arXiv 2607.05380).
"""
