"""What search knows about words: which say nothing, which say little, and which stand for one another."""

import re


def _groups(text: str) -> list[list[str]]:
    return [group.split() for group in text.replace("\n", "|").split("|") if group.strip()]


_EMPTY = """
a about above after again ago all also am an and any anything are aren around as at be because been before being below
between both but by can cannot could couldn d did didn do does doesn doing don done down during each either else even
ever every for from further had hasn has have haven having he her here hers herself him himself his how i if in into is
isn it its itself just let ll m may me might more most much must my myself no nor not now of off on once only onto or
other our ours out over own per re s same shall she should shouldn so some something such t than that the their theirs
them then there these they this those though through to too under until up upon us ve very via was wasn we were weren
what whatever when where whether which while who whom whose why will with within without won would wouldn yet you your
yours yourself many
ok okay yes yeah yep nope sure please pls thanks thank thx ty hi hello hey bye cheers great good nice cool fine perfect
awesome excellent amazing wow alright oh ah hmm lol sorry btw well really actually maybe exactly basically lgtm
go ahead continue proceed carry keep going sounds looks lot appreciate appreciated everything
remind remember recall earlier previously already back tell told say said mention mentioned know think want need like
谢谢 继续 好的 什么 多少 哪个 一下 我们 是什 是多 请问 gracias merci danke
"""
_WEAK = """
add put write make create use get give show take set run try see look check find fix change update read open close start
stop note record list name quote include print report send copy paste save help work call move remove delete come turn
file line value thing stuff way time one two three first last next new old current latest original output result code
right wrong still kind type sort part bit little better best end long able got morning evening today job step now
properly correctly simply quickly probably possibly
leave clean fully full issue feel guess suppose believe idea sense summarise summarize explain describe
"""
EMPTY = frozenset(_EMPTY.split())
_WEAK_WORDS = frozenset(_WEAK.split())


def is_weak(word: str) -> bool:
    return word in _WEAK_WORDS or word.removesuffix("s") in _WEAK_WORDS


_FORMS = """
go went gone | run ran | write wrote written | build built | send sent | take took taken | make made | find found
buy bought | choose chose chosen | break broke broken | begin began begun | give gave given | get got | see saw seen
meet met | pay paid | win won | lose lost | leave left | keep kept | hold held | throw threw thrown | catch caught
teach taught | think thought | bring brought | speak spoke spoken | eat ate eaten | drive drove driven | fly flew flown
feel felt | sell sold | spend spent | grow grew grown | draw drew drawn | sing sang sung | swim swam | come came
freeze froze frozen | hang hung | bind bound | child children | person people | woman women | man men | index indices
fail failure failures | expire expiry | recover recovery | deliver delivery | slow slowest slower | big biggest bigger
large largest larger | fast fastest faster | high highest higher | low lowest lower | favorite favourite | color colour
license licence | die died dying dead
"""
IRREGULAR = {form: group[0] for group in _groups(_FORMS) for form in group[1:]}

# Words in a group stand for each other. `#url` and the like are kinds of value: see `words.KINDS`.
_ALIKE = """
url link address site website endpoint uri page webpage dashboard #url | ip address addr host #ip
email mail contact #email | version release ver #version | port listen #port
percent percentage coverage ratio #percent | cost price bill spend pay charge usd dollar budget fee #money
hash sha digest checksum fingerprint sha256 md5 #hash | commit revision rev sha #hash | id identifier uuid
host hostname server machine node box instance | error fail exception fatal crash panic wrong broke problem err
warning warn deprecated | kill oom terminate sigkill die | duration elapsed took seconds ms latency long slow
timeout deadline timed | size bytes kb mb gb mib gib big large | memory ram mem rss heap oom
disk storage volume space filesystem | cpu processor core | count total number num
password passphrase passwd pwd secret credential | token key secret credential | user username account login uid
login logon signin auth authentication authenticate | denied refused rejected forbidden unauthorized blocked
database db postgres mysql sqlite | config configuration settings cfg conf | environment env
directory folder dir path | repository repo | dependency package library module dep pkg lib | certificate cert tls ssl
expire valid ttl lapse | maximum max limit cap ceiling quota peak | minimum min floor | production prod
development dev | staging stage stg | documentation docs | message msg | request req | connection conn connect
temporary temp tmp | argument arg parameter param | deploy release publish ship rollout | backup snapshot dump archive
ticket issue bug | owner maintainer author responsible | retry attempt | pid process | region zone datacenter location
vulnerability cve advisory security | delete remove drop purge | save write store | start launch boot begin
stop shutdown halt exit | restart reboot | finish complete | flaky intermittent | kubernetes k8s | average mean avg
throughput rps qps | temperature temp | interface iface nic | sequence seq | flag option | deadline due
meeting call appointment | phone mobile telephone | job work career profession occupation employer
live move home hometown | buy purchase order | trip travel vacation holiday visit | child kid son daughter
mother mom mum | father dad | spouse wife husband partner married | sibling sister brother | pet dog cat puppy kitten
movie film | book novel | song music band concert | food meal dish recipe cook | car vehicle | doctor physician dr
school college university study degree graduate | favorite prefer love enjoy | hobby pastime | photo picture pic
exercise workout gym fitness | success successful accepted succeeded passed | grandmother grandma granny
grandfather grandpa | gift present give | learn lesson class course study | recommend suggest advise advice
hurt injure injury broke | allergy allergic | birthday born | art painting drawing
"""
ALIKE = _groups(_ALIKE)

DETERMINERS = frozenset(["the", "a", "an", "our", "my", "your", "its", "their", "which", "this"])
CHANGE = re.compile(
    r"\b(?:now|instead|actually|no longer|after all|correction|(?:chang|mov|switch|updat|renam)\w+)\b", re.IGNORECASE
)
PERSONAL = re.compile(r"\b(?:my|i (?:said|told|asked|mentioned|gave|wanted|prefer))\b", re.IGNORECASE)
QUESTION = re.compile(
    r"(?:^|[.!?:,]\s+|\n)\W*(?:(?:and|so|ok|in|on|at|to|for|from|with|by) )?"
    r"(?:what|which|when|where|who|whose|(?:how|why) (?:did|was)|how (?:many|much|long|often|old|big|large|fast))\b"
    r"|^\W*(?:did|was|were|has|had)\b|什么|多少|哪|何|무엇|^\W*(?:¿|quel|welche|wie viel)",
    re.IGNORECASE,
)
LOOKS_BACK = re.compile(
    r"\b(?:remind me|(?:you|we) (?:remember|recall)|earlier|previously|originally"
    r"|at the (?:start|beginning)|a while (?:ago|back)"
    r"|(?:i|you|we|it) (?:told|said|mentioned|gave|chose|picked|decided|agreed|printed|reported|saw|got|found)"
    r"|i need the|(?:tell|give|show) (?:me|us|them|the \w+) (?:the|what|which|when|where|who|how))\b",
    re.IGNORECASE,
)
