"""Reading a clear yes or no, in the major languages. Any other word makes an answer unclear."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from retinue.core.wording import Wording

_LONGEST = 200

# One line for a language or two.
_YES = """
yes, y, yeah, yep, yup, sure, ok, okay, true, approve, approved, i approve, confirm, confirmed
i confirm, agreed, i agree, go ahead, do it, please do, proceed, of course, absolutely, 👍, ✅
sí, si, vale, claro, claro que sí, de acuerdo, adelante, por supuesto, confirmo, apruebo
oui, ouais, d'accord, bien sûr, allez-y, vas-y, je confirme, j'approuve
ja, jawohl, gerne, einverstanden, in ordnung, genehmigt, natürlich, akkoord, prima
sim, com certeza, aprovo, sì, certo, va bene, d'accordo, confermo, approvo
да, хорошо, конечно, согласен, согласна, подтверждаю, так, tak proszę, zgoda, oczywiście, ano, da
evet, tamam, onaylıyorum, ναι, igen, kyllä, joo, ya, iya, setuju, oo, opo, ndiyo, vâng, đồng ý, có
是, 是的, 好, 好的, 可以, 对, 對, 同意, 确认, 確認, 批准, はい, ええ, お願いします, 承認します
네, 예, 응, 좋아요, 승인합니다, ใช่, ตกลง
نعم, أجل, موافق, بله, آره, جی ہاں, ہاں, כן, हाँ, हां, जी हाँ, जी हां, ठीक है, haan, হ্যাঁ
"""
_NO = """
no, n, nope, nah, false, refuse, reject, rejected, deny, denied, decline, don't, do not, 👎, ❌
non, nein, abgelehnt, nee, nej, nej tak, nei, não, nao, нет, ні, nie, ne, nu, hayır, hayir, όχι
nem, ei, tidak, jangan, hindi, hapana, không, 不, 不是, 不要, 不行, 不用, 不可以, 不同意, 否
いいえ, いや, 아니, 아니요, 아니오, ไม่, ไม่ใช่, لا, كلا, نه, خیر, نہیں, לא, नहीं, जी नहीं, nahi, না
"""
_COURTESIES = """
please, pls, thanks, thank you, por favor, gracias, merci, s'il vous plaît, s'il te plaît
s'il vous plait, svp, bitte, danke, graag, bedankt, alstublieft, obrigado, obrigada, grazie
per favore, пожалуйста, спасибо, дякую, proszę, dziękuję, lütfen, teşekkürler, tack, takk, kiitos
terima kasih, cảm ơn, 请, 請, 谢谢, 謝謝, ありがとう, ありがとうございます, 감사합니다, ครับ, ค่ะ
شكرا, من فضلك, תודה, בבקשה, धन्यवाद, कृपया
"""
# Each looks like a yes and need not be one. "tak" is yes in Polish, thanks in Danish and no in
# Malay, "ja ja" is laughter in Spanish, and the others ask the agent to check something.
_DOUBTFUL = "tak, ja ja, ja ja ja, please confirm, pls confirm, confirm please, 请确认, 請確認"
# A question mark or a symbol is not among these, since each may change the meaning.
_BETWEEN = r"[\s.,!¡;:、。،।*\"“”«»\ufe0f\U0001f3fb-\U0001f3ff]"
# An ellipsis, however it is typed, and the Greek question mark.
_HESITANT = r"[.,。、] ?[.,。、]|[α-ωά-ώ] ?;"


def yes_or_no(text: str, wording: Wording) -> bool | None:
    """True for words that only say yes, False for words that only say no, and else None."""
    if len(text) > _LONGEST:
        return None
    pattern, meanings = _vocabulary(tuple(wording.yes), tuple(wording.no))
    text = _normal(text)
    if re.search(_HESITANT, text) or re.sub(_BETWEEN, "", pattern.sub(" ", text)):
        return None
    found = {meanings[_key(phrase)] for phrase in pattern.findall(text)} - {None}
    return found.pop() if len(found) == 1 else None


@lru_cache(maxsize=32)
def _vocabulary(
    yes: Sequence[str], no: Sequence[str]
) -> tuple[re.Pattern[str], dict[str, bool | None]]:
    """Build the pattern and meanings. A team's words overrule ours, but for "yes" and "no"."""
    neither = _listed(_COURTESIES + _DOUBTFUL)
    lists = [(neither, None), (_listed(_YES), True), (_listed(_NO), False)]
    meanings = {
        _key(phrase): meaning
        for phrases, meaning in [*lists, (yes, True), ([*no, "no"], False), (["yes"], True)]
        for phrase in phrases
    }
    longest_first = sorted(meanings, key=len, reverse=True)
    return re.compile("|".join(map(_as_whole_words, longest_first))), meanings


def _listed(phrases: str) -> Sequence[str]:
    return re.split(r", |\n", phrases.strip())


def _as_whole_words(phrase: str) -> str:
    """Make a phrase's pattern. Chinese, Japanese and Thai put no spaces between words."""
    is_unspaced = unicodedata.name(phrase[0], "").startswith(("CJK", "HIRAGANA", "THAI"))
    words = ",? ".join(map(re.escape, phrase.split(" ")))
    return words if is_unspaced else rf"(?<!\w){words}(?!\w)"


def _key(phrase: str) -> str:
    """Normalise a phrase. A comma between its words makes no difference."""
    return _normal(phrase).replace(", ", " ")


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())
