from html.parser import HTMLParser

from markdown_it import MarkdownIt

from blackboard.sessions.records.pages import Heading, Items, Paragraph, Quotes, as_html, as_markdown

MARKUP = "# <script>x</script> ![a](https://example.org/a.png) *b* `c` &amp;\n\n1. _d_ snake_case"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_peoples_words_stay_text_in_markdown_and_html():
    blocks = [Heading(MARKUP), Paragraph(MARKUP), Items([(MARKUP, MARKUP)]), Quotes([(MARKUP, MARKUP)])]
    markdown = Parsed(MarkdownIt().render(as_markdown(blocks)))
    assert markdown.tags == {"h2", "p", "ul", "li", "strong", "blockquote"}
    assert markdown.text.count(" ".join(MARKUP.split())) == 6
    html = Parsed(as_html(blocks))
    assert html.tags.isdisjoint({"script", "img", "link"}) and html.text.count(MARKUP) == 7


async def test_a_record_has_the_decision_its_reasons_dissent_and_who_ruled(team):
    hawk, dove = await team.ana.add_agent("hawk"), await team.bo.add_agent("dove")
    questions = [{"id": id, "text": f"{id} it?", "options": ["yes", "no"]} for id in ("Ship", "Rename")]
    session = {"id": "s", "topic": "Launch", "panel": ["hawk", "dove"], "rounds": 1, "questions": questions}
    await team.ana.post("S/sessions", session)
    await hawk.opine("Rename", "yes", rationale="A sealed reason.")
    await hawk.opine("Ship", "yes")
    await dove.opine("Ship", "no", rationale="Too soon.")
    record = await dove.get("S/sessions/s/record")
    assert record["open_actions"] == [
        {"who": "ana", "what": "Rule: Ship it?"},
        {"who": "dove", "what": "Answer: Rename it?"},
    ]
    assert "A sealed reason." not in str(record)

    (escalation,) = (await team.ana.get("/v1/escalations"))["escalations"]
    await team.ana.post(
        f"/v1/escalations/{escalation['id']}/ruling", {"answer": "yes", "reason": "Promised."}
    )
    decision = (await team.bo.get("S/sessions/s/record"))["decisions"][0]
    assert (decision["answer"], decision["ruling"]["person"], decision["basis"]) == (
        "yes",
        "ana",
        "confirmed",
    )
    assert [each["by"] for each in decision["reasons"]] == ["hawk"]
    assert decision["dissent"][0]["evidence"][0]["quote"] == "ship on Monday"
    for format in ("markdown", "html"):
        page = (await team.bo.call("GET", "S/sessions/s/record/page", format=format)).body.decode()
        assert all(words in page for words in ("ana ruled yes", "Promised.", "Dissent", "Too soon."))
    assert (await team.outsider.call("GET", "S/sessions/s/record")).status == 403


async def test_the_record_of_a_brainstorm_ranks_its_ideas(team):
    await team.ana.post(
        "S/sessions", {"id": "b", "kind": "brainstorm", "topic": "Churn", "participants": ["bo"]}
    )
    await team.ana.post("S/sessions/b/ideas", {"text": "Lower the price"})
    await team.ana.post("S/sessions/b/ideas", {"text": "Call whoever leaves"})
    await team.bo.put("S/sessions/b/ideas/2/critique", {"score": 5, "comment": "Cheap to try."})
    page = (await team.bo.call("GET", "S/sessions/b/record/page")).body.decode()
    assert page.index("Call whoever leaves") < page.index("Lower the price") and "Cheap to try." in page
