"""LightningModules: one per training objective, and the reference models for discovery."""

from feedlight.modules.base import Classifier
from feedlight.modules.objectives.afr import AFR
from feedlight.modules.objectives.balanced import ClassBalancedERM, GroupBalancedERM
from feedlight.modules.objectives.coral import CORAL
from feedlight.modules.objectives.cvar import CVaR
from feedlight.modules.objectives.dfr import DFR
from feedlight.modules.objectives.erasure import Erasure
from feedlight.modules.objectives.erm import ERM
from feedlight.modules.objectives.fish import Fish
from feedlight.modules.objectives.group_dro import GroupDRO
from feedlight.modules.objectives.irm import IRM
from feedlight.modules.objectives.jtt import JTT
from feedlight.modules.objectives.lff import LfF
from feedlight.modules.objectives.logit_adjustment import LogitAdjustment
from feedlight.modules.objectives.spectral_decoupling import SpectralDecoupling
from feedlight.modules.objectives.vrex import VREx
from feedlight.modules.penalized import PenalizedClassifier
from feedlight.modules.references.reference import Reference
from feedlight.modules.references.twins import Twins

__all__ = [
    "AFR",
    "CORAL",
    "DFR",
    "ERM",
    "IRM",
    "JTT",
    "CVaR",
    "ClassBalancedERM",
    "Classifier",
    "Erasure",
    "Fish",
    "GroupBalancedERM",
    "GroupDRO",
    "LfF",
    "LogitAdjustment",
    "PenalizedClassifier",
    "Reference",
    "SpectralDecoupling",
    "Twins",
    "VREx",
]
