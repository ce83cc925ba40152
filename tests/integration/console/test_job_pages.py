"""The list of jobs, a job, submitting and the cluster, in a browser and with real jobs."""

import re
import signal
import time

import pytest
from playwright.sync_api import expect

from gryvia.access import roles
from gryvia.schema import kinds
from tests.support.browsers import open_live
from tests.support.clusters import eventually
from tests.support.consoles import PATIENCE, Member, Visitor
from tests.support.manifests import gang, job, quota, sh, template
from tests.support.spaces import FOREVER

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
DRAFT = """\
apiVersion: gryvia.io/v1alpha1
kind: GryviaAIJob
metadata: {name: typed}
spec:
  type: training
  image: python:3.12
  gpus: 1
  gpuTyp: A100-80G
  command: ["true"]
"""


@pytest.mark.slow
def test_a_job_is_followed_and_steered_by_keyboard_without_a_reload(page, space):
    open_live(page, f"/jobs?namespace={space.name}")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    space.create(job(command=FOREVER, suspend=True))
    phase, dialog = page.locator("[data-row] .badge"), page.get_by_role("dialog")

    def choose(action, *arrows):
        for key in (".", *arrows):
            page.keyboard.press(key)
        expect(page.get_by_role("menuitem", name=action)).to_be_focused()
        page.keyboard.press("Enter")

    def confirm():
        expect(dialog.get_by_role("link", name="Leave it")).to_be_focused()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(dialog).to_be_hidden()  # the row may change first, and a dialog keeps the keys

    expect(phase).to_have_text("Suspended")
    page.keyboard.press("j")
    choose("Resume", "ArrowDown", "ArrowDown")
    expect(phase).to_have_text("Running")
    choose("Suspend", "ArrowDown", "ArrowDown")  # the focus has outlived the updates
    expect(phase).to_have_text("Suspended")
    choose("Cancel", "End", "ArrowUp")
    confirm()
    expect(phase).to_have_text("Cancelled")
    choose("Delete", "End")
    confirm()

    expect(page.get_by_text("No jobs yet")).to_be_visible()
    assert not space.list(kinds.AI_JOB)
    assert page.evaluate("window.wasNotReloaded")


@pytest.mark.slow
def test_a_search_narrows_the_list_as_it_is_typed(page, space):
    for name, project in (("first", "red"), ("second", "reddish")):
        space.create(job(name, labels={"project": project}, suspend=True))
    open_live(page, f"/jobs?namespace={space.name}")
    names = page.locator("[data-row] th a")
    expect(names).to_have_count(2)

    page.keyboard.press("/")
    page.keyboard.type("project=red")

    expect(page).to_have_url(re.compile("q=project%3Dred&"))
    expect(names).to_have_text(["first"])
    expect(page.get_by_role("searchbox")).to_be_focused()


@pytest.mark.slow
def test_a_mistake_is_shown_on_its_line_and_the_mended_job_runs(page, space):
    page.goto(f"/submit?namespace={space.name}")
    editor, verdict = page.get_by_label("The job as YAML"), page.locator("#verdict")
    editor.fill(DRAFT)
    page.get_by_role("button", name="Submit").click()

    expect(page.locator("#lines > :nth-child(8) mark")).to_contain_text("gpuType")
    expect(verdict.get_by_role("link", name="Line 8")).to_be_focused()
    expect(editor).to_have_value(DRAFT)
    assert not space.list(kinds.AI_JOB)

    editor.fill(DRAFT.replace("gpuTyp:", "gpuType:"))
    expect(verdict).to_contain_text("USD an hour for 1 A100-80G GPU")
    editor.press("Control+Enter")

    expect(page.get_by_role("heading", level=1)).to_have_text("typed")
    expect(page.locator(".heading .badge")).to_have_text("Succeeded")
    expect(page.locator("#timeline")).to_contain_text("Attempt 1")


@pytest.mark.slow
def test_a_template_objects_beside_the_field(page, space):
    parameters = [{"name": "rate", "type": "number", "validation": {"max": 1}, "required": True}]
    parameters[0]["description"] = MARKUP
    space.api.create(template(space.name, parameters, command=["echo", "{{ .rate }}"]))
    page.goto(f"/submit?namespace={space.name}&template={space.name}")
    objection = page.locator("[data-objection]").first
    expect(objection).to_have_text("it needs a value")
    expect(page.get_by_text(MARKUP)).to_be_visible()

    page.get_by_label("rate").fill("<b>2</b>")
    expect(objection).to_have_text('"<b>2</b>" is not a number')
    page.get_by_label("rate").fill("0.5")
    page.get_by_role("button", name="Submit").click()

    page.wait_for_url(f"**/jobs/{space.name}/*")
    assert [it["spec"]["command"] for it in space.list(kinds.AI_JOB)] == [["echo", "0.5"]]


@pytest.mark.slow
def test_the_rank_that_failed_is_named_and_markup_stays_text(page, space):
    script = f"[ $RANK = 0 ] && exec sleep infinity; echo '\x1b[31m{MARKUP}'; exit 3"
    space.create(job(distributed=gang(2), command=sh(script), retryLimit=0, model=MARKUP))
    # No name or label can hold markup, but a message can quote a field that does.
    space.create(job("odd", gpuType="<b>T4</b>"))

    open_live(page, f"/jobs/{space.name}/train")
    expect(page.locator("#failure header")).to_contain_text("Rank 1 failed first")
    expect(page.locator("#failure header")).to_contain_text("exit code 3")
    expect(page.locator("#failure pre")).to_have_text(MARKUP)
    expect(page.locator("#details")).to_contain_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)

    for path in (f"/jobs/{space.name}/odd", f"/jobs?namespace={space.name}", "/cluster"):
        open_live(page, path)
        expect(page.locator("main")).to_contain_text("<b>T4</b>", ignore_case=True)
        expect(page.locator("main img, main b")).to_have_count(0)

    open_live(page, f"/jobs?namespace={space.name}&q={MARKUP}")
    expect(page.get_by_role("searchbox")).to_have_value(MARKUP)


@pytest.mark.slow
def test_a_lost_connection_is_shown_until_it_is_back(page, space, console):
    page.clock.install()
    open_live(page, f"/jobs?namespace={space.name}")
    outage = page.get_by_role("alert")

    console.process.send_signal(signal.SIGSTOP)  # the connection stays open, and falls silent
    try:
        page.clock.fast_forward("00:15")
        expect(outage).to_contain_text("Connection lost.")
        expect(page.locator("#pulse")).to_have_text("Not live")
        space.create(job("meanwhile", suspend=True))
    finally:
        console.process.send_signal(signal.SIGCONT)

    expect(page.get_by_role("link", name="meanwhile")).to_be_visible()
    expect(outage).to_be_hidden()
    assert page.evaluate("window.wasNotReloaded")


@pytest.mark.slow
def test_a_teams_gpus_limits_queue_and_costs_are_shown(page, space):
    limits = quota(space.name, [space.name], maxGPUs=4, guaranteedGPUs=2)
    limits["spec"]["budget"] = {"monthlyBudget": 500}
    space.api.create(limits)
    try:
        space.create(job("runs", gpus=3, command=FOREVER, timeout="1h"))
        space.until("runs", "Running", timeout=PATIENCE)
        billable_from = time.time() + 2  # only whole seconds are charged
        space.create(job("waits", gpus=2, command=FOREVER))
        open_live(page, "/cluster")

        expect(page.locator("a.node", has_text=space.name)).to_contain_text(f"3 {space.name}")
        expect(page.locator("#teams")).to_contain_text("3 used, 1 of them borrowed")
        expect(page.locator("#teams")).to_contain_text("2 guaranteed · cap 4")
        expect(page.locator("#spend")).to_contain_text("of 500.00 USD")
        page.locator("#queue").get_by_role("link", name="waits").click()
        expect(page.locator("#waiting")).to_contain_text("Starts about")

        eventually(lambda: time.time() > billable_from)
        space.cancel("runs")
        open_live(page, f"/jobs/{space.name}/runs")
        expect(page.locator("#cost .figure")).to_contain_text("USD")
    finally:
        space.api.delete(kinds.QUOTA, space.name)


def test_updates_stop_with_the_viewers_rights(team, space):
    space.create(job("private", suspend=True))
    member = Member(space, roles.VIEWER)
    visitor, path = Visitor(team).sign_in(member.token), f"/jobs?namespace={space.name}"
    listing = visitor.get(path).text
    assert "private" in listing
    assert "Delete" not in listing
    assert "may not list nodes" in visitor.get(f"/cluster?namespace={space.name}").text
    stranger = Visitor(team).sign_in(Member(space).token).get(path)
    assert (stranger.status, "private" in stranger.text) == (403, False)

    updates = visitor.events(path)
    assert "private" in next(updates)[1]
    member.revoke()

    refusal = next(html for _, html in updates if "You lack the right" in html)
    assert "private" not in refusal


def test_an_action_is_for_the_job_that_was_shown_and_a_draft_is_stored_once(team, space):
    visitor = Visitor(team).sign_in(Member(space, roles.USER).token)
    draft = DRAFT.replace("name: typed", "generateName: twice-").replace(
        "gpuTyp: A100-80G", "suspend: true"
    )
    form = {"csrf": visitor.csrf, "namespace": space.name, "yaml": draft, "nonce": "1"}

    answers = [visitor.post("/submit", **form).text for _ in range(2)]

    [stored] = space.list(kinds.AI_JOB)
    path = f"/jobs/{space.name}/{stored['metadata']['name']}"
    assert answers == [f'{{"next": "{path}"}}'] * 2
    assert visitor.post(f"{path}/delete", csrf=form["csrf"], uid="an-earlier-one").status == 409
    assert "deletionTimestamp" not in space.list(kinds.AI_JOB)[0]["metadata"]
    eventually(lambda: "Why it waits" in visitor.get(path).text, PATIENCE)


def test_a_pasted_task_cannot_take_the_consoles_files(team, space, tmp_path):
    (tmp_path / "notes.txt").write_text("the server's own")
    visitor = Visitor(team).sign_in(Member(space, roles.USER).token)
    task = f"run: 'true'\nresources: {{image_id: i}}\nworkdir: {tmp_path}\n"

    answer = visitor.post("/submit", csrf=visitor.csrf, namespace=space.name, yaml=task)

    assert "needs files from your machine" in answer.text
    assert not space.list(kinds.AI_JOB)
