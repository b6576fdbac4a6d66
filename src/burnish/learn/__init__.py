"""Learning on the real judge: the long-horizon environment, and the reward for training a coder."""

from typing import TYPE_CHECKING

from burnish.core.lazy import importer as _importer

if TYPE_CHECKING:
    from burnish.core.settings import JudgeSettings
    from burnish.learn.env.actions import Action
    from burnish.learn.env.catalog import scenarios
    from burnish.learn.env.environment import CudaKernelOptimizationEnv, Step
    from burnish.learn.env.gym import CudaKernelOptimizationGymEnv
    from burnish.learn.env.oracle import play_oracle
    from burnish.learn.env.reporter import AgentEpisodeReport, EpisodeReporter
    from burnish.learn.env.scenario import Scenario
    from burnish.learn.train.reward import Reward, compute_score

__all__ = [
    "Action",
    "AgentEpisodeReport",
    "CudaKernelOptimizationEnv",
    "CudaKernelOptimizationGymEnv",
    "EpisodeReporter",
    "JudgeSettings",
    "Reward",
    "Scenario",
    "Step",
    "compute_score",
    "play_oracle",
    "scenarios",
]

_HOMES = {
    "Action": "learn.env.actions",
    "AgentEpisodeReport": "learn.env.reporter",
    "CudaKernelOptimizationEnv": "learn.env.environment",
    "CudaKernelOptimizationGymEnv": "learn.env.gym",
    "EpisodeReporter": "learn.env.reporter",
    "JudgeSettings": "core.settings",
    "Reward": "learn.train.reward",
    "Scenario": "learn.env.scenario",
    "Step": "learn.env.environment",
    "compute_score": "learn.train.reward",
    "play_oracle": "learn.env.oracle",
    "scenarios": "learn.env.catalog",
}

# Gymnasium may be absent.
__getattr__ = _importer(__name__, _HOMES)
