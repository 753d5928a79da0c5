"""Constraints on trained classifiers."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from chares import InputError
from chares.learners import (
    SVM,
    SVR,
    AveragedPerceptron,
    InfeasibleError,
    LogisticRegression,
    at_least,
    at_most,
    column,
    constraint,
    discrete,
    exists,
    for_all,
    history,
    implies,
    learn,
    multilabel,
    read,
    real,
)
from chares.learners.constraints.declared import ConstraintError

# "jordan" is more often a place, and "joined" nearly always means work; "near" seldom does.
NAMES = {
    "ann person": 9,
    "acme company": 9,
    "rome place": 30,
    "jordan place": 3,
    "jordan person": 2,
}
VERBS = {"joined works": 30, "near works": 4, "near other": 3, "saw other": 30}


def rows(counts, field):
    split = [key.split() for key, count in counts.items() for _ in range(count)]
    return [{field: value, "label": label} for value, label in split]


def pair(left, verb, right, **more):
    return {"left": {"name": left}, "verb": verb, "right": {"name": right}, **more}


def kinds(**more):
    settings = {"data": rows(NAMES, "name"), "learner": LogisticRegression(C=10), "name": "kind"}
    return learn(using=column("name"), **settings | more)


def system(**more):
    @constraint
    def people_work(pair):
        sides = (kind(pair.left) == "person") & (kind(pair.right) == "company")
        return implies(relation(pair) == "works", sides)

    kind = kinds()
    relation = learn(
        using=column("verb"),
        data=rows(VERBS, "verb"),
        learner=LogisticRegression(C=10),
        subject_to=people_work,
        name="relation",
        **more,
    )
    return kind, relation, people_work


def constrained(*rules, **more):
    """Declares the classifier of kinds, under rules that take it and the input."""

    def declared(rule, by=None):
        def function(head):
            return rule(kind, head)

        function.__name__ = rule.__name__
        return constraint(function, by=by)

    kind = kinds(
        subject_to=[declared(*x) if type(x) is tuple else declared(x) for x in rules], **more
    )
    kind.train()
    return kind


PAIRS = [
    pair("jordan", "joined", "acme", label="works"),
    pair("rome", "near", "acme", label="other"),
    pair("ann", "near", "acme", label="works"),
]
LABELS = [each["label"] for each in PAIRS]


def test_the_less_certain_of_two_classifiers_gives_way():
    kind, relation, people_work = system()
    relation.train()
    assert kind({"name": "jordan"}) == "place"
    assert list(map(people_work, PAIRS)) == [False, False, True]
    assert relation.predict(PAIRS) == list(map(relation, PAIRS)) == LABELS
    assert relation.probabilities(PAIRS[1])["works"] > 0.5
    answers = people_work.solve(PAIRS[0])
    assert (answers(relation, PAIRS[0]), answers(kind, {"name": "jordan"})) == ("works", "person")
    assert answers(kind, {"name": "rome"}) == "place"


def test_the_total_is_of_log_probabilities():
    kind, relation, people_work = system()
    relation.train()
    for left, right in itertools.permutations(["ann", "acme", "jordan"], 2):
        given = pair(left, "joined", right)
        asked = [(relation, given), (kind, given["left"]), (kind, given["right"])]
        a, b, c = (part.probabilities(example) for part, example in asked)
        ways = [
            x
            for x in itertools.product(a, b, c)
            if x[0] != "works" or x[1:] == ("person", "company")
        ]
        best = max(ways, key=lambda way: a[way[0]] * b[way[1]] * c[way[2]])
        assert tuple(itertools.starmap(people_work.solve(given), asked)) == best


def test_the_test_obeys_and_the_development_data_does_not():
    report = system(test=PAIRS, dev=PAIRS)[1].train()
    assert (report.test.accuracy, report.dev.accuracy) == (1, pytest.approx(2 / 3))


def test_a_saved_model_finds_its_partners_in_a_rewritten_constraint(run_directory):
    def declared(swapped):
        kind = kinds()
        other = kinds(data=rows({"ann x": 5, "acme y": 5}, "name"), name="other")
        asked = [(kind, "person"), (other, "x")][:: -1 if swapped else 1]

        @constraint
        def rule(pair):
            fits = for_all(each(pair.left) == label for each, label in asked)
            return implies(relation(pair) == "works", fits)

        data = rows(VERBS, "verb")
        relation = learn(using=column("verb"), data=data, learner=SVM(), subject_to=rule, name="r")
        return relation

    relation = declared(swapped=False)
    relation.train()
    relation.save("whole.model")
    shutil.rmtree(run_directory)
    assert declared(swapped=True).load("whole.model")(pair("ann", "joined", "acme")) == "works"


def test_one_file_serves_with_no_run_directory(run_directory):
    _, relation, _ = system()
    relation.train()
    relation.save("first.model")
    shutil.rmtree(run_directory)
    system()[1].load("first.model").save("second.model")
    assert system()[1].load("second.model").predict(PAIRS) == LABELS
    assert not run_directory.exists()


def test_threads_solve_at_once():
    kind, relation, _ = system()
    relation.train()
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda each: (relation(each), kind(each["right"])), PAIRS * 8)
        assert list(answers) == [(label, "company") for label in LABELS * 8]


def one_place(kind, group):
    return at_most(1, (kind(each) == "place" for each in group))


def all_agree(kind, group):
    return (kind(a) == kind(b) for a, b in itertools.pairwise(group))


def test_groups_are_solved_apart_however_they_are_mixed():
    kind = constrained((one_place, "page"))
    given = [
        {"name": name, "page": page} for name, page in [("jordan", 1), ("jordan", 2), ("rome", 1)]
    ]
    assert kind.predict(given) == ["person", "place", "place"]
    assert kind(given[0]) == "place"
    assert kind.predict([]) == []


def test_rows_that_are_alike_are_still_two():
    kind = constrained((one_place, "page"))
    assert sorted(kind.predict([{"name": "jordan", "page": 1}] * 2)) == ["person", "place"]


def test_a_group_may_span_the_pieces_of_the_test():
    test = [{"name": "ann", "page": at, "label": "person"} for at in range(2100)]
    test[0] |= {"name": "jordan"}
    test[-1] |= {"name": "rome", "page": 0, "label": "place"}
    assert constrained((one_place, "page"), test=test).train().test.accuracy == 1


def test_groups_of_different_constraints_that_overlap_are_solved_together():
    kind = constrained((one_place, "page"), (all_agree, discrete(lambda row: row.name[:3])))
    given = [
        {"name": name, "page": page} for name, page in [("jordan", 1), ("jordan", 2), ("rome", 1)]
    ]
    assert kind.predict(given) == ["person", "person", "place"]


@dataclass
class Name:
    name: str


@pytest.mark.parametrize("make", [Name, lambda name: {"name": name}], ids=["object", "dict"])
def test_an_example_that_the_constraint_makes_is_the_one_that_it_equals(make):
    kind = constrained(lambda kind, given: kind(make(given.name)) != "place")
    assert kind(make("jordan")) == "person"


def test_one_constraint_calls_another_and_solves_a_list():
    kind = kinds()
    kind.train()
    no_place = constraint(lambda row: kind(row) != "place")
    one_is_not = constraint(lambda group: exists(map(no_place, group)), by="page")
    given = [{"name": "rome"}, {"name": "jordan"}]
    assert [one_is_not.solve(given)(kind, each) for each in given] == ["place", "person"]
    with pytest.raises(TypeError, match="takes a list of examples"):
        one_is_not.solve(given[0])


def test_several_labels_are_each_chosen():
    @constraint
    def tennis_is_sport(row):
        yield implies(topics(row).has("tennis"), topics(row).has("sport"))
        yield exists(map(topics(row).has, topics.labels))

    data = [{"word": "ace", "tags": "tennis"}, {"word": "goal", "tags": "sport"}] * 5
    data += [{"word": "vote", "tags": ""}] * 5
    topics = learn(
        multilabel(column("tags"), ","),
        using=column("word"),
        data=data,
        test=data,
        learner=AveragedPerceptron(),
        subject_to=tennis_is_sport,
    )
    assert topics.train().test.accuracy == pytest.approx(1 / 3)
    assert topics({"word": "goal"}) == ["sport"]
    assert topics({"word": "ace"}) in (["sport"], ["sport", "tennis"])
    assert topics({"word": "vote"}) in (["sport"], ["sport", "tennis"])
    with pytest.raises(ConstraintError, match=r"several labels, so ask it \.has"):
        constraint(lambda row: topics(row) == "sport").solve({"word": "ace"})


SENTENCES = [[("dogs", "N"), ("bark", "V")]] * 2 + [[("the", "D"), ("bark", "N")]] * 3


def tagger(using, **more):
    data = read.sentences(SENTENCES, columns="form tag")
    return learn(column("tag"), using=using, data=data, learner=SVM(), **more)


def test_a_tagger_without_history_obeys_over_each_sentence():
    @constraint
    def has_a_verb(sentence):
        return at_least(min(len(sentence), 1), (tag == "V" for tag in tags(sentence)))

    test = read.sentences(SENTENCES[:1], columns="form tag")
    tags = tagger(column("form"), subject_to=has_a_verb, test=test)
    assert tags.train().test.accuracy == 1
    assert not has_a_verb(["dogs", "bark"])
    assert tags.predict([["dogs", "bark"], [], ["bark"]]) == [["N", "V"], [], ["V"]]
    assert tags([]) == []


def test_a_tagger_with_history_cannot_be_asked():
    tags = tagger([column("form"), history(1)])
    tags.train()
    with pytest.raises(InputError, match="depend on each other"):
        constraint(lambda sentence: tags(sentence)[0] == "V").solve(["dogs"])


def test_a_number_is_simply_given():
    size = learn(
        real(column("n")),
        using=column("name"),
        data=[{"name": "rome", "n": 9}],
        learner=SVR(),
        name="size",
    )
    size.train()
    assert (
        constrained(lambda kind, row: implies(size(row) > 1, kind(row) == "company"))(
            {"name": "rome"}
        )
        == "company"
    )


def not_place(kind, row):
    return kind(row) != "place"


def rome_is_place(kind, row):
    return implies(row.name == "rome", kind(row) == "place")


def not_company(kind, row):
    return kind(row) != "company"


def test_infeasibility_names_the_example_and_only_the_constraints_at_fault():
    kind = constrained(not_place, not_company, rome_is_place)
    with pytest.raises(InfeasibleError) as caught:
        kind.predict([{"name": "ann"}, {"name": "rome"}])
    assert (
        str(caught.value) == "example 1: no answers satisfy not_place together with rome_is_place"
    )
    with pytest.raises(InfeasibleError, match="this input: no answers satisfy <lambda>"):
        constraint(lambda row: False).solve({})


def test_infeasibility_in_the_test_names_its_line(write):
    test = read.table(write("name,label\nann,person\nrome,place\n", "test.csv"))
    with pytest.raises(InputError, match=r"test\.csv, line 3: no answers satisfy not_place"):
        constrained(not_place, rome_is_place, test=test)


MISTAKES = {
    "write &, |, ~, implies": [
        lambda answer: answer == "place" and answer != "person",
        lambda answer: True if answer == "place" else None,
        lambda answer: not answer == "place",  # noqa: SIM201
        lambda answer: any(answer == label for label in ["place"]),
        lambda answer: answer in ("place", "person"),
    ],
    "cannot be looked up": [lambda answer: answer in {"place", "person"}],
    "has no text": [lambda answer: f"{answer}" == "place"],
    "count with at_least": [lambda answer: sum([answer == "place"]) <= 1],
    "answer.has(label)": [lambda answer: "place" in answer],
    "in brackets": [lambda answer: answer == "place" | answer == "person"],
    "kind has no label 'plcae', only 'company', 'person', 'place'": [lambda x: x == "plcae"],
    "kind is not true or false": [lambda answer: answer],
    "returned None": [lambda answer: None],
    "not None": [lambda answer: [None]],
    "not ''": [lambda answer: ""],
    "write `not` for ~": [lambda answer: (answer == "place") | -2],
    "join several": [lambda answer: implies(True, [answer == "place"])],
    "a list of statements": [lambda answer: for_all(answer == "place")],
    "a whole number first": [lambda answer: at_most([answer == "place"], 1)],
    "ZeroDivisionError: division by zero\n  File": [lambda answer: 1 / 0],
}


def test_a_mistake_is_named_with_its_constraint():
    kind = kinds()
    kind.train()
    for advice, mistakes in MISTAKES.items():
        for mistake in mistakes:
            with pytest.raises(ConstraintError, match="in the constraint <lambda>, ") as caught:
                constraint(lambda row, mistake=mistake: mistake(kind(row))).solve({"name": "ann"})
            assert advice in str(caught.value)
    assert kind({"name": "ann"}) == "person"


def test_a_fault_names_the_example_that_was_given():
    _, relation, _ = system()
    relation.train()
    with pytest.raises(InputError, match=r"example 1: in the constraint people_work, .*'left'"):
        relation.predict([PAIRS[0], {"verb": "saw"}])
    with pytest.raises(InputError, match=r"example 1: kind, asked about .*nom.*no field 'name'"):
        relation.predict([PAIRS[0], PAIRS[0] | {"left": {"nom": "ann"}}])


@pytest.mark.parametrize("fields", [{}, {"page": " "}])
def test_an_example_without_a_group_is_an_error(fields):
    kind = constrained((one_place, "page"))
    with pytest.raises(InputError, match=r"example 1: for the by= of one_place, .*page"):
        kind.predict([{"name": "ann", "page": 1}, {"name": "ann", **fields}])


def test_a_wrong_declaration_is_refused():
    with pytest.raises(TypeError, match="write by='page'"):
        constraint("page")
    with pytest.raises(TypeError, match="not both"):
        constraint(by="page", neighbours=True)(print)


def test_predict_prints_only_the_answers(shell, write):
    write(
        "name,label\n" + "".join(f"{x['name']},{x['label']}\n" for x in rows(NAMES, "name")),
        "a.csv",
    )
    write("name,page\njordan,1\njordan,2\nrome,1\n", "new.csv")
    write(
        """
        from chares.learners import *

        @constraint(by="page")
        def one_place(rows):
            return at_most(1, (kind(row) == "place" for row in rows))

        data = read.table("a.csv")
        kind = learn(using=column("name"), data=data, learner=SVM(), subject_to=one_place)
        """,
        "spec.py",
    )
    shell("chares train spec.py")
    assert shell("chares predict spec.py new.csv").stdout == "person\nplace\nplace\n"
