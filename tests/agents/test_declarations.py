"""What a plugin's author is told about a mistake."""

from importlib.metadata import distribution

import pytest
from support.plugins import HOOK, SOUND

from blackboard.agents import hooks


@pytest.mark.parametrize(
    ("source", "hook", "advice"),
    [
        (
            SOUND.replace("async def", "def").replace("await ", ""),
            HOOK,
            "Sound.answer must be written `async def`",
        ),
        (SOUND.replace('("product",)', '"product"'), HOOK, "Expected `array`, got `str` - at `$.domains`"),
        (SOUND.replace('name = "sound"', ""), HOOK, "at `$.name`"),
        (SOUND.replace('"sound"', '"two words"'), HOOK, "at `$.name`"),
        (SOUND + SOUND.replace("Sound", "Twin"), HOOK, "Two of its agents are named sound"),
        (SOUND, "", "has no function blackboard_agents marked @hookimpl"),
        (SOUND, HOOK.replace("blackboard_agents", "blackbord_agents"), "unknown hook 'blackbord_agents'"),
        (SOUND, "@hookimpl\ndef blackboard_agents(): return [Sound()]", "must return subclasses of Agent"),
        ("def (", "", "SyntaxError"),
        ("raise SystemExit('no licence')", "", "no licence"),
    ],
)
def test_the_mistake_is_named(site, request, source, hook, advice):
    name = f"mistake{request.node.callspec.indices['source']}"
    site.install(name, source, hook=hook)
    _, (error,) = hooks.load(distribution(name))
    assert advice in error


def test_a_bad_entry_point_spares_the_others_in_its_distribution(site):
    site.install("mixed", SOUND)
    with (site.folder / "mixed-1.0.dist-info" / "entry_points.txt").open("a") as file:
        file.write("absent = no_such_module\n")
    agents, (error,) = hooks.load(distribution("mixed"))
    assert list(agents) == ["sound"]
    assert error.startswith("no_such_module did not load")
