"""What is recorded of a job, and by which service."""

from gryvia.schema import kinds
from tests.integration.services.sharing.steps import run
from tests.support.manifests import guard, job, sku


def test_each_service_writes_only_its_own_slice(space):
    space.create(guard("all", {}))
    run(space, "victim", gpus=4, gpuType="H100")
    space.create(job(gpus=4, gpuType="H100", priority=1, command=["sleep", "1"]))
    space.until_metered("train")

    owners = {
        entry["manager"]: {key.removeprefix("f:") for key in entry["fieldsV1"]["f:status"]}
        for entry in space.get(kinds.AI_JOB, "train")["metadata"]["managedFields"]
        if entry.get("subresource") == "status" and entry["operation"] == "Apply"
    }

    assert owners.pop("quota-operator") == {"quota"}
    assert owners.pop("priority-controller") == {"preemption"}
    assert owners.pop("checkpoint-guard") == {"checkpoint"}
    assert owners.pop("cost-meter") == {"cost"}
    rest = set(space.status("train")) - {"quota", "preemption", "checkpoint", "cost"}
    assert owners == {"ai-operator": rest}


def test_m4_hours_without_a_price_are_not_free(space):
    prices = [s for s in space.api.list(kinds.GPU_SKU) if s["spec"]["gpuType"] == "H100"]
    for price in prices:
        space.api.delete(kinds.GPU_SKU, price["metadata"]["name"])
    space.create(job("unpriced", gpuType="H100", command=["sleep", "2"]))
    cost = space.until_metered("unpriced")["cost"]
    space.create(sku("h100", "nvidia-h100", 3600, currency="EUR"))
    space.create(job("priced", gpuType="H100", command=["sleep", "2"]))
    space.until_metered("priced")

    assert "total" not in cost
    assert cost["unpricedGpuHours"] == cost["gpuHours"] > 0
    assert "cost" not in space.records("unpriced")[0]
    (record,) = space.records("priced")
    assert (record["cost"], record["currency"]) in [(2, "EUR"), (3, "EUR")]


def test_a_job_that_is_removed_by_force_is_still_announced_and_charged(space):
    run(space, "train")
    space.cluster.stop("kube-controller-manager")  # the pods stay, as they would if orphaned
    try:
        space.api.patch(kinds.AI_JOB, "train", {"metadata": {"finalizers": None}}, space.name)
        space.delete(kinds.AI_JOB, "train")
        space.until_gone("train")
        space.story("train", "deleted", "metered")
        assert len(space.records("train")) == 1
    finally:
        space.cluster.start("kube-controller-manager")
