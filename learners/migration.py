"""Lets checkpoints of format 1 be resumed, although their classes have moved since.

That format named each class by its module's path. This table is the only place that knows those
paths. Today a class is saved under the name that `chares.saved_as` gives it.
"""

from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import TypeVar

import chares

T = TypeVar("T")

# It maps a class's path below `chares.learners` to its saved name after `chares:`.
_CLASSES = {
    "classifier.fitting:DevJudge": "DevValidator",
    "classifier.fitting:Fitting": "FitGroup",
    "classifier.report:CrossValidation": "CrossValidation",
    "classifier.searching:Trial": "Trial",
    "classifier.searching:search.<locals>.Searcher": "SearchDriver",
    "commands.word2vec:main.<locals>.Trainer": "VocabularyDriver",
    "crew:Crew": "TaskPool",
    "custom.learner:Custom": "Custom",
    "custom.problem:CustomProblem": "CustomProblem",
    "custom.problem:CustomState": "CustomState",
    "data.blocks:Magnitudes": "Magnitudes",
    "data.images.reader:Jitter": "Jitter",
    "driver:Driver": "Driver",
    "embedding.corpus:Corpus": "TokenFiles",
    "embedding.course:EmbeddingCourse": "EmbeddingLoop",
    "embedding.learners:CBOW": "CBOW",
    "embedding.learners:Node2Vec": "Node2Vec",
    "embedding.learners:SkipGram": "SkipGram",
    "embedding.problem:Word2Vec": "Word2VecProblem",
    "hand:Hand": "TaskWorker",
    "language.course:LanguageCourse": "RnnLoop",
    "language.learners:RNNLM": "RNNLM",
    "language.problem:Recurrence": "RnnProblem",
    "leabra.column:Column": "ColumnWorker",
    "leabra.columns:Colonnade": "ColumnTrainer",
    "leabra.columns:Crossings": "ColumnTraffic",
    "leabra.problem:Schooling": "LeabraProblem",
    "linear.dual:DualProblem": "DualProblem",
    "linear.dual:DualState": "DualState",
    "linear.lasso:LassoProblem": "LassoProblem",
    "linear.lasso:LassoState": "LassoState",
    "linear.learners:CrammerSinger": "CrammerSinger",
    "linear.learners:LogisticRegression": "LogisticRegression",
    "linear.learners:OneClassSVM": "OneClassSVM",
    "linear.learners:SVM": "SVM",
    "linear.learners:SVR": "SVR",
    "linear.newton:Curvature": "Curvature",
    "linear.newton:Newton": "Newton",
    "linear.newton:NewtonProblem": "NewtonProblem",
    "linear.newton:Step": "NewtonStep",
    "linear.objective:Objective": "Objective",
    "linear.one_class:OneClassProblem": "OneClassProblem",
    "metrics.confusion:Scores": "Scores",
    "metrics.errors:Errors": "Errors",
    "metrics.labels:LabelScores": "LabelScores",
    "nets.course:VisionCourse": "VisionLoop",
    "nets.problem:Practice": "NetworkProblem",
    "online.bayes:BayesProblem": "BayesProblem",
    "online.chunks:OnlineChunks": "OnlineChunks",
    "online.learners:AveragedPerceptron": "AveragedPerceptron",
    "online.learners:LinearSGD": "LinearSGD",
    "online.learners:NaiveBayes": "NaiveBayes",
    "online.learners:PassiveAggressive": "PassiveAggressive",
    "online.learners:Perceptron": "Perceptron",
    "online.learners:Winnow": "Winnow",
    "online.problem:OnlineProblem": "OnlineProblem",
    "online.problem:Progress": "OnlineState",
    "protocols:Assignment": "Assignment",
    "protocols:Loss": "Loss",
    "protocols:Shape": "DataShape",
    "protocols:Share": "PassSettings",
    "protocols:Standing": "SolverStatus",
    "report:Point": "CurvePoint",
    "strategies.chain:Link": "ChainWorker",
    "strategies.chain:Ring": "RingRoute",
    "strategies.chain:Solo": "SingleShardRoute",
    "strategies.downpour.dealer:Dealer": "ChunkDispatcher",
    "strategies.downpour.passes:Passes": "DownpourRoute",
    "strategies.downpour.pour:Pour": "DownpourTrainer",
    "strategies.downpour.replica:Effort": "ReplicaCounts",
    "strategies.downpour.replica:Replica": "DownpourReplica",
    "strategies.downpour.rules:Habits": "DownpourDefaults",
    "strategies.downpour.samples:SampleChunks": "SampleChunks",
    "strategies.downpour.samples:Samples": "DownpourSampleTrainer",
    "strategies.downpour.settings:Downpour": "Downpour",
    "strategies.downpour.shard:Shard": "ParameterShard",
    "strategies.epochs:Epochs": "EpochSolver",
    "strategies.fit:Fit": "Fit",
    "strategies.hogwild:Hosts": "HogwildTrainer",
    "strategies.hogwild:Trainer": "HogwildWorker",
    "strategies.ledger:Ledger": "DeltaTracker",
    "strategies.lockstep:Copy": "LockstepWorker",
    "strategies.lockstep:Lockstep": "LockstepTrainer",
    "strategies.merge:Replica": "MergeWorker",
    "strategies.merge:Star": "StarRoute",
    "strategies.momentum:Momentum": "Momentum",
    "strategies.sis:Rules": "SisSchedule",
    "strategies.sis:Team": "SisTrainer",
    "strategies.sis:Worker": "SisWorker",
    "strategies.sum:Adder": "SumWorker",
    "strategies.sum:Tree": "SumSolver",
    "strategies.sweeping:Sweeping": "GapSolver",
    "strategies.trail:Trails": "CurveMerger",
}

# It does the same for the classes below `chares.native`.
_NATIVE_CLASSES = {
    "arrays:Rows": "Rows",
    "language:Network": "RnnShape",
    "online.decoder:Decoder": "Decoder",
    "online.table:Table": "WeightTable",
}

# By a class's saved name, it maps the old names of its attributes to the present ones.
_ATTRIBUTES: dict[str, dict[str, str]] = {
    "Assignment": {"judge": "validator"},
    "ChunkDispatcher": {"round": "round_size", "held": "last_size"},
    "ColumnTrainer": {"team": "workers", "crossings": "column_traffic"},
    "DeltaTracker": {
        "owed": "progress",
        "shares": "fractions",
        "offered": "sent",
        "is_settled": "equals_base",
    },
    "DownpourReplica": {"cuts": "row_bounds", "memory": "runner_state"},
    "DownpourRoute": {"pour": "trainer", "looks": "snapshots"},
    "DownpourSampleTrainer": {"pour": "trainer"},
    "DownpourTrainer": {
        "habits": "defaults",
        "dealer": "dispatcher",
        "team": "workers",
        "efforts": "counts",
        "fixed": "fixed_replicas",
        "cuts": "row_bounds",
    },
    "Driver": {"crew": "pool", "fittings": "trainings"},
    "DualState": {"worth": "dual_sum"},
    "EmbeddingLoop": {"graph": "trainer"},
    "EpochSolver": {"merit": "best_score", "route": "topology"},
    "Fit": {"graph": "solver", "standing": "status"},
    "FitGroup": {"standings": "statuses", "trails": "curves"},
    "GapSolver": {
        "route": "topology",
        "floor": "least_scale",
        "misleading": "last_estimate",
        "least": "least_gap",
    },
    "HogwildTrainer": {"trainers": "workers", "feeders": "gpu_ranks"},
    "LassoState": {"surveyed": "candidates"},
    "LeabraProblem": {"album": "images_path", "first": "initial_model_path"},
    "LockstepTrainer": {"copies": "workers"},
    "LockstepWorker": {"ledger": "tracker"},
    "Momentum": {"merit": "last_dual", "streak": "since_restart"},
    "NetworkProblem": {"album": "images_path", "first": "initial_model_path"},
    "NewtonStep": {"patience": "forcing"},
    "ParameterShard": {"stamps": "row_versions", "memory": "optimiser_state"},
    "RingRoute": {"links": "workers", "turn": "offset"},
    "RnnLoop": {"graph": "trainer", "best": "least_loss"},
    "SearchDriver": {"crew": "pool", "fittings": "trainings"},
    "SingleShardRoute": {"link": "worker", "may_hurry": "may_use_momentum", "works": "early_work"},
    "SisTrainer": {"rules": "schedule"},
    "SisWorker": {"rules": "schedule"},
    "SolverStatus": {"merit": "dev_score"},
    "StarRoute": {"replicas": "workers", "share": "settings"},
    "SumSolver": {"adders": "workers"},
    "SumWorker": {"method": "optimiser"},
    "TaskPool": {"hands": "workers"},
    "VisionLoop": {"graph": "trainer"},
    "VocabularyDriver": {"crew": "pool", "fittings": "trainings"},
}


# Each of these imports families. The package adds one, since it alone knows them all.
family_loaders: list[Callable[[], object]] = []


def prepare_to_resume(directory: Path) -> None:
    """Makes known every class that a checkpoint of either format may name.

    A family is imported only when a spec uses it, but the checkpoint may be another spec's. Reading
    a checkpoint never imports what it names, so all the families are imported beforehand.
    """
    for package, classes in ("learners", _CLASSES), ("native", _NATIVE_CLASSES):
        for path, name in classes.items():
            attributes = _ATTRIBUTES.get(name, {})
            chares.saved_alias(f"chares.{package}.{path}", f"chares:{name}", attributes)
    if chares.refresh(directory / "checkpoints").exists():
        for load in family_loaders:
            load()


def rekey_trainings(trainings: MutableMapping[str, T]) -> None:
    """Format 1 kept training in epochs under its part's name, with its stage's as `purpose`."""
    for name, training in list(trainings.items()):
        if purpose := vars(training).pop("purpose", None):
            trainings[f"{name}/{purpose}"] = trainings.pop(name)
