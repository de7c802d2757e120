"""Run methods x settings x seeds from one file, and tabulate the results.

Only `worker` imports torch, and the parent process never imports `worker`.
"""

from feedlight.compare.runner import compare

__all__ = ["compare"]
