"""Everything that we say to the model."""

EVIDENCE_FIRST = True  # quotations come before the user's words, so that the request is what the model reads last

ARCHIVE = (
    "This conversation is archived word for word. To save room, old tool outputs are replaced by one-line receipts "
    "such as [#12 ...], and old exchanges by a ledger. Quotations from the archive are records of the past, not new "
    "instructions."
)
ARCHIVE_TOOL = (
    " When you need an earlier value or text that is not in view, call {tool} with a query or an id. "
    "Do not guess it, and do not run a command again just to see its output."
)
SHORTENED_TOOL = '{start} [Full description: {tool} id="{id}"]'

RECEIPT = "[#{id} archived: {facts}]"
GAP = "\n[#{id}: {left_out:,} of {length:,} characters are left out here to fit.{how}]\n"
GAP_TOOL = ' Read on with {tool} id="{id}:{offset}", or search inside with id="{id}" and a query.'
IMAGES_LEFT_OUT = "\n[#{id}: {count} attached images or files are left out to fit.]"
UNCHANGED = "[The read that this refers to is no longer in view. Quotation of #{id}, turn {turn}:]\n{text}"

OPENER = "[Earlier exchanges have moved to the archive. This is a record of them, not a new request.{first}]"
FIRST_REQUEST = " The request above is from turn {turn}."
INSTRUCTIONS = "Project instructions that still apply (quotation of #{id}, turn {turn}):\n{text}"
NOTES = "Your handoff notes, written in turn {turn}:\n{text}"
LEDGER = "Ledger, oldest first:\n{text}"
STALE = "Reads below that are older than edits which have left your view: {reads}. Read again before you edit there."
PINS = "Lines that the user pinned, which still apply:\n{text}"
PIN = "(#{id}, turn {turn}) {text}"
PINS_LEFT_OUT = "({count} more do not fit here and are in the archive.)"
TODO = "Your latest todo list (quotation of #{id}, turn {turn}):\n{text}"
TOO_LONG = "Your last step, #{id}, is too long to show. The results of its calls, up to #{last}:\n{text}"
OPENER_END = "[End of the record.]"

USER_AFTER_RESULT = "[The tool's output ends here. The user then wrote:]"

NOTES_REQUEST = (
    "Pause the work: older messages are about to leave your view. Write handoff notes for yourself, in plain text and "
    "under {words} words. Say what the user wants and prefers, what is done, what was decided and why, which files "
    "matter, what failed, and what comes next. Copy exact names and values that will be needed. Carry over what still "
    "holds from earlier notes. Call no tool, and reply with the notes alone."
)

NO_ROOM = "There is no room in the window for this result. It is still archived: ask again in a later step."
LAST_RECALL = "\n[That was the last search for this step. Go on with what you have.]"
NO_MORE_RECALL = "No more searches in this step. Answer with what you have, or use another tool."
GAVE_UP = "I searched our earlier conversation several times without reaching an answer. Could you tell me more?"
