"""Pictures, by matplotlib. Each function returns a `Figure`, to show or to save."""

from .._optional import require

require("matplotlib", "plot")

from .graphs import embedding
from .histories import convergence
from .models import model

__all__ = ["convergence", "embedding", "model"]
