"""A job's pods, logs and files, in a browser."""

import io
import random
import tarfile

import pytest
import yaml
from playwright.sync_api import expect

from gryvia.access import roles
from gryvia.client import Client
from gryvia.schema import kinds
from tests.support.browsers import open_live
from tests.support.clusters import eventually
from tests.support.consoles import PATIENCE, Member
from tests.support.manifests import gang, job, sh
from tests.support.spaces import fresh_space

pytestmark = pytest.mark.slow

HTML = '</div><img src=x onerror="alert(1)"><script>alert(2)</script> &amp; {{ 7 * 7 }}'
# It prints whatever is put into /data/say.
TRAINER = """
trap exit TERM
seq -f "rank $RANK step %g" 250
while :; do
    if [ -e /data/say$RANK ]; then cat /data/say$RANK; rm /data/say$RANK; fi
    sleep 0.2
done
"""


@pytest.fixture(scope="module")
def lab(cluster):
    with fresh_space(cluster) as space:
        space.create(job("pair", command=sh(TRAINER), storage="standard", distributed=gang(2)))
        space.until("pair", "Running", lambda status: status["replicasReady"] == 2, PATIENCE)
        pods = space.pods("pair")
        eventually(lambda: all("step 250" in space.log(pod) for pod in pods), PATIENCE)
        yield space


def pod_path(space, rank, page="", name="pair"):
    return f"/jobs/{space.name}/{name}/pods/{space.pods(name)[rank]['metadata']['name']}{page}"


def run_in(space, rank, script, stdin=b""):
    with Client(space.name, kubeconfig=space.cluster.layout.kubeconfig) as client:
        result = client.exec("pair", sh(script), replica=rank, stdin=stdin)
    assert result.returncode == 0, result.stderr
    return result.stdout


def say(space, rank, text):
    run_in(space, rank, "cat > /data/new$RANK; mv /data/new$RANK /data/say$RANK", text.encode())


def saved(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def test_the_five_steps_from_a_jobs_row_to_a_pods_yaml(page, lab):
    pod = lab.pods("pair")[1]["metadata"]
    lab.api.patch(kinds.POD, pod["name"], {"metadata": {"annotations": {"note": HTML}}}, lab.name)

    open_live(page, f"/jobs?namespace={lab.name}")
    page.get_by_role("row").filter(has_text="pair").locator("[aria-haspopup=menu]").click()
    page.get_by_role("menuitem", name="Workload details").click()
    page.get_by_role("dialog").get_by_role("link", name=pod["name"]).click()

    expect(page.get_by_role("heading", level=1)).to_have_text(pod["name"])
    expect(page.get_by_role("region", name="Containers")).to_contain_text("Running")
    expect(page.get_by_role("region", name="Labels")).to_contain_text("gryvia.io/job=pair")
    expect(page.get_by_role("region", name="Annotations")).to_contain_text(HTML)
    expect(page.get_by_role("region", name="Events")).to_contain_text("Scheduled")

    page.get_by_role("link", name="Logs").click()
    lines, steps = page.locator("#log > div"), [f"rank 1 step {n}" for n in range(1, 251)]
    expect(lines).to_have_text(steps[-100:])
    say(lab, 1, "a later line\n")
    expect(lines).to_have_text([*steps[-100:], "a later line"])
    page.get_by_role("link", name="Show more").click()
    expect(lines).to_have_count(251)
    page.get_by_role("searchbox").fill("STEP 25")
    page.keyboard.press("Enter")
    expect(lines).to_have_text(["rank 1 step 25", "rank 1 step 250"])
    name, whole = saved(page, page.get_by_role("link", name="Download"))
    assert name.startswith("pair-attempt1-replica1-")
    assert whole.decode().splitlines() == [*steps, "a later line"]

    page.get_by_role("button", name="More about").click()
    page.get_by_role("menuitem", name="View YAML").click()
    page.wait_for_url("**/yaml")
    shown = yaml.safe_load(page.locator("pre.manifest").text_content())
    assert (shown["kind"], shown["metadata"]["uid"]) == ("Pod", pod["uid"])
    assert shown["metadata"]["annotations"]["note"] == HTML


def test_a_line_full_of_html_stays_text_when_followed_loaded_and_found(page, lab):
    page.goto(pod_path(lab, 0, "/logs"))
    say(lab, 0, f"\x1b[31m{HTML}\x1b[0m\n 10%|#  |\r100%|###|\n")
    lines = page.locator("#log > div")

    for load in (lambda: None, page.reload):
        load()
        expect(lines.last).to_have_text("100%|###|")
        expect(page.locator("#log .red")).to_have_text(HTML)
        expect(page.locator("#log :not(div, span)")).to_have_count(0)
    page.get_by_role("searchbox").fill("<script>")
    page.keyboard.press("Enter")
    expect(lines).to_have_text([HTML])
    expect(page.locator("#log > div *")).to_have_text(["<script>"])


def test_a_file_makes_the_round_trip_and_a_folder_comes_as_an_archive(page_of, lab):
    page, name = page_of(Member(lab, roles.USER)), "-wé ights $(x).bin"
    content = random.Random(0).randbytes(3_000_001)
    page.goto(pod_path(lab, 0, "/files"))
    upload, download = page.get_by_role("form", name="Upload"), page.locator("#download")

    upload.get_by_label("Into the folder").fill("/data/in")
    file = {"name": name, "mimeType": "text/html", "buffer": content}
    upload.locator("[type=file]").set_input_files(file)
    upload.get_by_role("button", name="Upload", exact=True).click()
    expect(upload.get_by_role("status")).to_have_text(f"Uploaded to /data/in/{name}.")

    download.get_by_label("Path").fill("/data/nothing")
    download.get_by_role("button").click()
    expect(download.get_by_role("alert")).to_contain_text("no file or folder /data/nothing")
    download.get_by_label("Path").fill(f"/data/in/{name}")
    assert saved(page, download.get_by_role("button")) == ("-wé ights _(x).bin", content)

    run_in(lab, 0, "ln -s /etc /data/in/out")
    download.get_by_label("Path").fill("/data/in")
    archive_name, archive = saved(page, download.get_by_role("button"))
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert tar.getnames() == ["in", f"in/{name}", "in/LEFT-OUT-BY-GRYVIA.txt"]
        assert (archive_name, tar.extractfile(f"in/{name}").read()) == ("in.tar", content)


def test_a_viewer_sees_no_more_than_their_rights_allow_also_in_the_middle_of_a_log(page_of, lab):
    stranger = page_of(Member(lab))
    assert stranger.goto(pod_path(lab, 0, "/logs")).status == 403
    expect(stranger.get_by_role("heading", level=1)).to_have_text("You lack the right to this")

    page = page_of(grace := Member(lab, roles.VIEWER))
    page.goto(pod_path(lab, 0, "/files"))
    expect(page.get_by_role("heading", name="You may not copy files here")).to_be_visible()
    page.get_by_role("link", name="Logs").click()
    expect(page.locator("#log-state")).to_have_text("Following")
    grace.revoke()
    expect(page.get_by_role("heading", level=1)).to_have_text("You lack the right to this")
    expect(page.locator("#log")).to_have_count(0)


def test_a_log_outlasts_its_pod_and_is_found_under_its_attempt(page, space):
    space.create(job("solo", command=sh("trap exit TERM; echo first words; sleep 600 & wait")))
    space.until("solo", "Running", timeout=PATIENCE)
    page.goto(f"/jobs/{space.name}/solo/logs")
    expect(page.locator("#log")).to_have_text("first words")

    space.edit("solo", suspend=True)
    expect(page.locator("#log-state")).not_to_have_text("Following")
    space.until("solo", "Suspended", lambda status: status["attempts"][0]["releasedAt"], PATIENCE)
    eventually(lambda: not space.pods("solo"), PATIENCE)
    page.get_by_role("link", name="Choose a pod or a saved log").click()
    expect(page.locator("#log")).to_have_text("first words")
    page.get_by_role("dialog").get_by_role("link", name="Its saved log").click()

    expect(page.get_by_text("The pod is gone. This is the end of its log")).to_be_visible()
    expect(page.locator("#log")).to_have_text("first words")
