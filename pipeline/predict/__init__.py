"""`lne predict`: brain age, class probabilities and the pace of ageing for new scans."""

from .job import predict

__all__ = ["predict"]
