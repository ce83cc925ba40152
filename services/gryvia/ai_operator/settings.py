"""The ai-operator's own settings."""

from pydantic import Field

from gryvia.runtime.settings import Settings
from gryvia.schema.names import TRAINER_PORT


class OperatorSettings(Settings):
    checkpoint_guard: bool = True
    """Whether a job that a GryviaCheckpointGuard selects waits for the checkpoint-guard."""
    guard_port: int = Field(TRAINER_PORT, ge=1, le=65_535)
    """The port at which trainers reach the checkpoint-guard."""
    cluster_domain: str = "cluster.local"
    """The cluster's DNS suffix."""
    rdma_capability: str = "IPC_LOCK"
    """The capability that `network: rdma` grants. Empty grants none."""
    unschedulable_seconds: float = Field(15, gt=0)
    """How long a pod may find its planned node taken before the gang is placed again."""
    start_failure_seconds: float = Field(60, gt=0)
    """How long a missing image, Secret or volume may keep an attempt's GPUs idle."""
    start_timeout_seconds: float = Field(300, gt=0)
    """How long a gang may take to start for any other reason, unless an image is being pulled."""
    image_pull_seconds: float = Field(3600, gt=0)
    """How long it may take while an image is being pulled."""
    node_loss_seconds: float = Field(50, gt=0, le=86_400)
    """How long a node may be silent before an unguarded job leaves it. At least 3 heartbeats."""
    node_fault_seconds: float = Field(3600, gt=0, le=2_592_000)
    """How long a failed job counts against its node."""
    colonies: bool = False
    """Whether jobs may run in GryviaColonies."""
    colony_poll_seconds: float = Field(3, ge=0.1, le=600)
    """How often a colony is checked, and how often at most a job's logs are copied from it."""
    pool_ask_after_seconds: float = Field(10, ge=0, le=86_400)
    """How long a job waits for room before it asks a pool for nodes."""
    pool_retry_seconds: float = Field(60, gt=0, le=86_400)
    """The pause after a request for nodes came to nothing. It doubles, up to 30 times this."""
    placeholder_image: str = Field("busybox:1.37", min_length=1)
    """For the pods that stand in for a waiting job. It needs `sh` and `sleep`."""
    subscription_ack_seconds: float = Field(30, ge=1, le=3600)
    """How long a new durable subscription has to acknowledge an event before it comes again."""
    subscription_expiry_hours: float = Field(336, gt=0, le=87_600)
    """How long a new durable subscription may go without a pull before it expires."""
