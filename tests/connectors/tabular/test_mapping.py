import json

import pytest
from support.samples import json_lines
from support.tables import delimited, micros

from threadsift.errors import ThreadsiftError


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "post_id,post_title,author,comment_body,comment_author\n7,T,op,hi,bo",
            {"author": "bo", "thread_id": "7", "text": "hi"},
        ),
        ("id,thread,title,body\n1,1,Kites,Which one?", {"kind": "post", "text": "Kites\n\nWhich one?"}),
        ("id,parent_id,text\n1,,hi", {"kind": "comment"}),
        ("ts,user,type,text\n1709647200,bo,review,hi", {"author": "bo", "created_at": micros(2024, 3, 5, 14)}),
        ("text,author,author_id,display_name\nhi,bo,7,Bo B.", {"author": "bo"}),
        ("text,created_at,last_edit_time\nhi,2024-03-05,2025-01-01", {"created_at": micros(2024, 3, 5)}),
        ("text\n<@U02|bo> hi <@!31>", {"text": "@U02 hi @31"}),
        ("Review Text,Review Date\nhi,2024-03-05", {"text": "hi", "created_at": micros(2024, 3, 5)}),
        ("text,date,time\nhi,2024-03-05,1709647200", {"created_at": micros(2024, 3, 5, 14)}),
        ("text,date,time\nhi,2024-03-05,1 day ago", {"created_at": micros(2024, 3, 5)}),
        ("text,createTimeISO,scraped_date\nhi,2024-03-05T14:00Z,2025-01-01", {"created_at": micros(2024, 3, 5, 14)}),
        ("text,watch_time,user_created\nhi,45000,2020-01-01", {"created_at": 1}),
        ("text,date,date_unixtime\nhi,2024-03-05T16:00,1709647200", {"created_at": micros(2024, 3, 5, 14)}),
        ("Name,Comment\nbo,hi", {"author": "bo"}),
        (
            '{"type": "message", "user": "U1", "ts": "1709647200.000900", "text": "hi"}',
            {"comment_id": "1709647200.000900"},
        ),
        ('{"content": "", "forwardedMessage": {"content": "not mine"}}', {"text": None}),
        ('{"id": 1, "text": "hi", "gallery_data": {"items": [{"caption": "a cat", "id": 2}]}}', {"text": "hi"}),
        ("text,year,month,day\nhi,2024,3,5", {"created_at": micros(2024, 3, 5)}),
        ("text,thread,is_post\nhi,7,TRUE", {"kind": "post"}),
        ("id,parent_id,text\n5,0,hi", {"parent_id": None}),
        ("text,author\nhi,Nan", {"author": "Nan"}),
        ("text,author\nhi,None", {"author": "None"}),
        ("text,author\nhi,NULL", {"author": None}),
        ("""text,user\nhi,"{'id': 1, 'username': 'bo'}\"""", {"author": "bo"}),
        ("text,author\n[ Removed by Reddit ],bo", {"status": "removed", "text": None, "author": "bo"}),
        ("text,is_deleted\nhi,1", {"status": "removed", "text": "hi"}),
        ('{"text": "hi", "url": ["a"], "forum": {"x": 1}, "updated_at": "soon"}', {"text": "hi", "url": None}),
        ('{"text": ["hi ", {"type": "bold", "text": "you"}]}', {"text": "hi you"}),
        ('{"text": "hi", "quoted": {"text": "no"}, "hashtags": [{"text": "no"}]}', {"text": "hi"}),
    ],
)
def test_a_row_is_understood(read, content, expected):
    (row,) = read(content)
    assert {field: getattr(row, field) for field in expected} == expected


def test_the_title_of_what_is_commented_on_is_no_part_of_a_comment(read):
    assert [row.text for row in read("title,text\nKites,a\nKites,b")] == ["a", "b"]


@pytest.mark.parametrize("content", ["id,title,remark\n1,Kites,Nice one", "type,remark\ncomment,Nice one"])
def test_an_unknown_text_column_is_asked_for_and_nothing_else_is_taken_for_it(read, content):
    with pytest.raises(ThreadsiftError, match=r"remark.*--column text=NAME"):
        read(content)


def test_only_a_repeated_name_that_is_read_is_refused(read):
    assert read("text,x,x\nhi,1,2")[0].text == "hi"
    with pytest.raises(ThreadsiftError, match="more than one column named 'author'"):
        read("text,author,author\nhi,1,2")


def test_a_community_has_one_spelling(read):
    assert {row.community for row in read("text,forum\na,college\nb,College")} == {"college"}


@pytest.mark.parametrize(
    ("rows", "sources"),
    [
        (["1,1,Blog", "2,2,shop"], ["blog", "shop"]),
        (["1,1,a", "1,1,b"], ["a", "b"]),
        (["1,1,web", "2,1,app"], ["own"] * 2),
    ],
)
def test_a_source_column_never_splits_a_thread(read, rows, sources):
    assert [row.source for row in read("\n".join(["id,thread,source,text", *(f"{row},hi" for row in rows)]))] == sources


def test_the_date_order_governs_dotted_dates_too(read):
    assert read("text,date\nhi,01.02.2024")[0].created_at == micros(2024, 2, 1)
    assert read("text,date\nhi,01.02.2024", date_order="mdy")[0].created_at == micros(2024, 1, 2)
    assert read("text,date\nhi,01.02.2024\nho,01.13.2024")[0].created_at == micros(2024, 1, 2)


def test_keys_that_first_come_late_are_still_read(read):
    *_, reply, other = read(
        json_lines(
            [
                *({"id": at, "text": "a"} for at in range(1, 1100)),
                {"id": 2000, "text": "b", "user": "bo"},
                {"id": 2001, "body": "c"},
            ]
        )
    )
    assert (reply.author, other.text) == ("bo", "c")


def test_youtubes_api_has_comments_and_replies_at_different_depths(read):
    def said(id, **more):
        return {
            "id": id,
            "snippet": {
                "videoId": "v",
                "textDisplay": "a<br>",
                "textOriginal": id,
                "authorDisplayName": "bo",
                "publishedAt": "2024-03-05T14:00:01Z",
            }
            | more,
        }

    thread = {
        "id": "a",
        "snippet": {"videoId": "v", "topLevelComment": said("a")},
        "replies": {"comments": [said("a.b", parentId="a")]},
    }
    found = read(json.dumps({"kind": "youtube#commentThreadListResponse", "items": [thread]}))
    assert [(row.text, row.thread_id, row.parent_id, row.author) for row in found] == [
        ("a", "v", None, "bo"),
        ("a.b", "v", "a", "bo"),
    ]


def test_blueskys_api_names_posts_by_uri(read):
    def post(uri, **more):
        return {
            "uri": uri,
            "cid": "x" + uri,
            "author": {"handle": "bo"},
            "record": {"text": uri, "createdAt": "2024-03-05T14:00:01Z"} | more,
        }

    reply = {"post": post("b", reply={"parent": {"uri": "a"}, "root": {"uri": "a"}}), "reply": {"parent": post("a")}}
    found = read(json.dumps({"feed": [{"post": post("a")}, reply]}))
    assert [(row.comment_id, row.thread_id, row.parent_id, row.author) for row in found] == [
        ("a", "a", None, "bo"),
        ("b", "a", "a", "bo"),
    ]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("<blockquote>you fool</blockquote>Be kind<br>now", "> you fool\n\nBe kind\nnow"),
        ('[quote="ann, post: 3"]you\nfool[/quote]\n[b]Be[/b] kind [sic]', "> you\n> fool\n\nBe kind [sic]"),
        ("<b>Hey</b> <you idiot> 1 < 2\nbye", "Hey <you idiot> 1 < 2\nbye"),
        ("<i>x</i><script>you idiot</script>", "x<script>you idiot</script>"),
        ("It&#39;s ?a=1&copy=2 &amp;lt;", "It's ?a=1&copy=2 &lt;"),
        ("a  <3 [b] <div>\n\n\nc", "a  <3 [b] <div>\n\n\nc"),
    ],
)
def test_markup_becomes_text_and_plain_text_is_left_alone(read, cell, text):
    assert read(delimited([["id", "text"], [1, cell]]))[0].text == text


def test_a_blank_time_is_taken_from_a_neighbour_unless_the_column_is_empty(read):
    assert len({row.created_at for row in read("text,date\na,\nb,2024-03-05\nc,")}) == 1  # The neighbours' time.
    assert [row.created_at for row in read("text,date\na,\nb,")] == [1, 2]


def test_posts_far_below_the_comments_keep_their_bodies(read):
    rows = [*([at, "", "hi", ""] for at in range(1100)), ["p", "Kites", "", "Which one?"]]
    table = delimited([["id", "title", "body", "selftext"], *rows])
    with pytest.raises(ThreadsiftError, match="--column title=title"):
        read(table)
    assert read(table, columns={"title": "title"})[-1].text == "Kites\n\nWhich one?"


def test_a_link_that_stands_for_the_thread_is_hashed(read):
    one, other = read("text,video_url\na,https://clips.example/@ann/1\nb,https://clips.example/@ann/1")
    assert one.thread_id == other.thread_id
    assert "ann" not in one.thread_id


@pytest.mark.parametrize("content", ["id,topic_id,subject,body\n100,7,Kites,Hi\n101,7,,This", "subject,body\nKites,Hi"])
def test_a_title_that_could_be_another_rows_is_asked_about(read, content):
    with pytest.raises(ThreadsiftError, match="--column title=subject if it is the row's own, and --column title= if"):
        read(content)
    own, other = (read(content, columns={"title": column})[0] for column in ("subject", ""))
    assert [(row.kind, row.text) for row in (own, other)] == [("post", "Kites\n\nHi"), ("comment", "Hi")]


@pytest.mark.parametrize(
    ("content", "field", "column", "expected"),
    [
        ("text,created_at,timestamp\na,2025-02-01 08:00,2024-03-05 14:00", "created_at", "timestamp", 1709647200000000),
        ("text,date,sent_at\na,2024-03-06 01:07,2024-03-05 14:00", "created_at", "sent_at", 1709647200000000),
        ("text,author,user\na,op,bo", "author", "user", "bo"),
        ("text,username,user\na,,U1\nb,,U2\nc,cy,U3", "author", "user", "U1"),
        ("text,author,author_name\na,op,bo\nb,op,cy\nc,op,di", "author", "author_name", "bo"),
    ],
)
def test_two_times_or_authors_that_disagree_are_asked_about(read, content, field, column, expected):
    with pytest.raises(ThreadsiftError, match=f"disagree.* --column {field}={column}"):
        read(content)
    assert getattr(read(content, columns={field: column})[0], field) == expected


def test_a_threads_title_on_most_rows_marks_no_post(read):
    found = read("video_id,title,text\nv,Kites,a\nv,Kites,\nv,Kites,b\nw,,c")
    assert [(row.kind, row.text) for row in found] == [("comment", text) for text in ("a", None, "b", "c")]


def test_another_services_reply_is_not_taken_for_xs(read):
    (row,) = read('{"data": [{"id": "17885746028017595", "text": "hi", "username": "bo", "timestamp": "2024-03-05"}]}')
    assert (row.source, row.author, row.created_at) == ("own", "bo", micros(2024, 3, 5))
