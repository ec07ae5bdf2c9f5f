# SPDX-License-Identifier: LGPL-3.0-only
"""Follows Flux jobs through the requeues of flux-killbot. docs/jobs.md has examples."""

from ._executor import FluxExecutor, FluxExecutorFuture, install
from ._latest import Latest, cancel, latest, wait

__all__ = ["FluxExecutor", "FluxExecutorFuture", "Latest", "cancel", "install", "latest", "wait"]
