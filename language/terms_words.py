"""The word lists behind keyword terms."""

ENGLISH_STOP_WORDS = frozenset(
    """
    a about above after again all also am an and any are as at be because been before being below between both
    but by can could d did didn do does doesn doing don down during each few for from further had has have
    having he her here hers herself him himself his how i if in into is isn it its itself just ll m me might
    more most my myself no nor not now of off on once only or other our ours ourselves out over own re really
    s same she should so some such t than that the their theirs them themselves then there these they this
    those through to too under until up us ve very was wasn we were what when where which while who whom whose
    why will with would you your yours yourself yourselves
    """.split()  # noqa: SIM905
)

# These count only as half of a pair of characters.
CHINESE_STOP_CHARACTERS = frozenset("的了是我你您他她它们吗呢吧啊呀哦嗯么什这那在和与也就都很有个着哪")

# A question says "did she buy" where its answer says "bought". Forms that are also common nouns are left out.
IRREGULAR_FORMS = dict(
    pair.split(":")
    for pair in """
    ate:eat eaten:eat became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring
    built:build came:come caught:catch children:child chose:choose chosen:choose drank:drink drawn:draw
    drew:draw driven:drive drove:drive fallen:fall fed:feed feet:foot fell:fall felt:feel flew:fly flown:fly
    forgot:forget forgotten:forget fought:fight found:find gave:give given:give goes:go gone:go got:get
    gotten:get grew:grow grown:grow heard:hear held:hold hid:hide hidden:hide hung:hang kept:keep knew:know
    known:know learnt:learn led:lead lent:lend lost:lose made:make meant:mean men:man met:meet mice:mouse
    paid:pay ran:run ridden:ride rode:ride said:say sang:sing sat:sit saw:see seen:see sent:send shot:shoot
    slept:sleep sold:sell spent:spend spoke:speak spoken:speak stole:steal stolen:steal stood:stand sung:sing
    swam:swim taken:take taught:teach teeth:tooth thought:think threw:throw thrown:throw told:tell took:take
    understood:understand went:go woke:wake women:woman won:win wore:wear worn:wear written:write wrote:write
    favourite:favorite colour:color
    """.split()  # noqa: SIM905
)
