"""Hands jobs to Kueue. The rest of the operator knows only `seam.Kueue`.

Kueue admits a suspended Job, suspends it again to evict it, and later resumes that same Job. Its
pods are therefore made without an attempt's number, behind a scheduling gate. Each admission is
stored as an attempt first, and only then are its pods given that number and let through.
"""
