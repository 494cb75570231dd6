"""The forms from which random_programs.py makes its programs. A form is Python with holes.

    `int`             any expression of that type
    `@int`            something that exists: a name, or a field or an item under one
    `=int`            the same, to be assigned to
    `*int`            a value to be stored. It is mostly new, and else shared with another place.
    `a is @int`       as the hole after `is`, and $a repeats it
    `int with x:str`  an expression that may use $x, which is a new name
    `block`, `loop`   statements; `with` gives them names too
    `let x:int`       nothing, but later statements may use $x
    `see int`         a statement that records such a value in the world

T and U stand for any type, F for a field's, K for a key's, O for one with an order, E for one with
==, and V for one that cannot be changed. A form that starts with `3x` is chosen three times as
often. Forms are separated by ` ;; ` or by lines, and compound statements by empty lines.
"""


def _forms(text, separator=" ;; "):
    found = []
    for form in text.strip().split("\n") if separator else text.strip().split("\n\n"):
        for each in form.strip().split(separator) if separator else [form]:
            times, _, rest = each.partition("x ")
            found += [rest] * int(times) if times.isdigit() and rest else [each]
    return found


KEYS = {"int": "0 1 2", "str": "'a' 'é' ''", "Cell": "(0,0) (0,1)", "Point": "Point(0) Point(1,2)"}
ORDERED = [
    "int",
    "float",
    "str",
    "bytes",
    "Point",
    "Cell",
    "Pair",
    "Mark",
    "list[int]",
    "list[str]",
]
TEXTS = ["", "a", "ab", "é", "aé b", " Ab,c ", "12", "-7", "ß€😀", "a,b,,é", "ÀB", "1.5", "aaa"]

LITERALS = {
    "int": "3x 0 ;; 3x 1 ;; 3x 2 ;; 3 ;; 5 ;; (-1) ;; (-2) ;; (-7) ;; 12 ;; 255 ;; 1000 ;; LIMIT",
    "float": "0.0 ;; 0.5 ;; (-1.5) ;; 2.5 ;; 0.1 ;; 3.0 ;; (-7.25) ;; 1e-05 ;; 1234.567 ;; math.pi",
    "bool": "True ;; False",
    "str": " ;; ".join(map(repr, TEXTS)),
    "bytes": "b'' ;; b'a' ;; b'ab c' ;; b' A,b' ;; b'12' ;; 'é€'.encode()",
    "Colour": "Colour.RED ;; Colour.GREEN ;; Colour.BLUE",
    "Point": "Point(`*int`, `*int`) ;; Point(`*int`) ;; Point(y=`*int`, x=`*int`)",
    "Mark": "Mark(`*int`, `*str`)",
    "Item": "2x Item(`*int`, `*str`, `*list[int]`) ;; Item(`*int`) ;; Item(xs=`*list[int]`, n=1)",
    "Crate": "Crate(`*Item`, `*list[Item]`) ;; Crate(`*Item`, `*list[Item]`, `*list[int]`)",
    "Link": "2x Node(`*int`, `*list[int]`) ;; Node(`*int`, [1, 2], `*Link | None`)",
    "Cell": "(`*int`, `*int`)",
    "Pair": "(`*int`, `*str`)",
    "Tagged": "(`*int`, `*list[int]`)",
    "Run": "tuple([`*int`, `*int`]) ;; tuple([`*int`, `*int`, `*int`])",
    "Token": "`*int` ;; `*str`",
    "Shape": "Circle(`*int`) ;; Path(`*list[int]`)",
    "list[T]": "2x [`*T`, `*T`] ;; [`*T`, `*T`, `*T`]",
    "set[K]": "{`*K`} ;; {`first K`, `*K`, `*K`}",
    "dict[K, T]": "{`first K`: `*T`} ;; {`first K`: `*T`, `*K`: `*T`}",
    "T | None": "None ;; 2x `*T`",
}

# The steps from an object to its parts, and whether each can be assigned to.
PARTS = {
    "Point": [(".x", "int", False), (".y", "int", False)],
    "Mark": [(".at", "int", False), (".label", "str", False), ("[1]", "str", False)],
    "Item": [(".n", "int", True), (".name", "str", True), (".xs", "list[int]", True)],
    "Crate": [
        (".item", "Item", True),
        (".items", "list[Item]", True),
        (".spare", "list[int] | None", True),
    ],
    "Link": [(".value", "int", True), (".tags", "list[int]", True), (".next", "Link | None", True)],
    "Cell": [("[0]", "int", False), ("[-1]", "int", False)],
    "Pair": [("[0]", "int", False), ("[1]", "str", False)],
    "Tagged": [("[0]", "int", False), ("[1]", "list[int]", False)],
    "list[T]": [("[`index`]", "T", True)],
    "dict[K, T]": [("[`key K`]", "T", True)],
}

EXPRESSIONS = {
    "T": """
        2x (`T` if `bool` else `T`) ;; `list[T]`[`index`] ;; `dict[K, T]`.get(`K`, `T`)
        `@list[T]`.pop() ;; `@list[T]`.pop(`index`) ;; `@dict[K, T]`.pop(`K`, `*T`)
        `@dict[K, T]`.setdefault(`K`, `*T`) ;; (`T | None` or `T`) ;; (`T`, `int`)[0]
        max(`list[T]`, key=lambda $x: `int with x:T`) ;; (lambda $x: `T with x:U`)(`U`)
        min(`list[T]`, key=lambda $x: `O with x:T`, default=`T`)
    """,
    "O": "min(`O`, `O`) ;; max(`O`, `O`, `O`) ;; max(`list[O]`) ;; min(`set[O]`, default=`O`)",
    "int": """
        4x (`int` + `int`) ;; 2x (`int` - `int`) ;; 2x (`int` * `int`) ;; (`int` // `int`)
        (`int` % `int`) ;; (`int` // (`int` or 3)) ;; (`int` % -5) ;; (`int` & `int`) ;; (-`int`)
        (`int` | `int`) ;; (`int` ^ `int`) ;; (~`int`) ;; (`int` << `int` % 9) ;; (`int` >> 1)
        (`int` ** (`int` % 4)) ;; pow(`int`, 5, 97) ;; abs(`int`) ;; (`int` and `int`)
        (`bool` + `int`) ;; int(`bool`) ;; int(`float`) ;; round(`float`) ;; int(str(`int`))
        int(`str`) ;; math.floor(`float`) ;; math.ceil(`float`) ;; math.gcd(`int`, `int`)
        math.isqrt(abs(`int`)) ;; math.prod(`list[int]`) ;; (`int`).bit_length()
        3x len(`list[T]`) ;; len(`dict[K, T]`) ;; len(`set[K]`) ;; len(`str`) ;; len(`bytes`)
        len(`Run`) ;; len(`range`) ;; sum(`list[int]`) ;; sum(`set[int]`) ;; sum(`Run`)
        sum(`dict[str, int]`.values()) ;; sum(`int with x:T` for $x in `list[T]`) ;; sum(`bytes`)
        sum(`bool with x:int` for $x in `range`) ;; `list[E]`.count(`E`) ;; PRIMES[`index`]
        `a is @list[E]`.index($a[-1]) ;; NAMES.get(`str`, 0) ;; `Run`[`index`] ;; `Cell`[`index`]
        `str`.find(`str`) ;; `str`.rfind(`str`) ;; `str`.find(`str`, `int`) ;; `str`.count(`str`)
        `str`.find(`str`, `int`, `int`) ;; `bytes`.find(`bytes`) ;; ord((`str` + 'é')[0])
        (`bytes` + b'xy')[`index`] ;; `Colour`.value ;; `Item`.weight ;; `Item`.n ;; `Point`.y
        `@Item`.grow(`int`) ;; `Shape`.size() ;; `Link`.value ;; divmod(`int`, 7)[`index`]
        sum($x for $x in `list[int | None]` if $x is not None) ;; Counter(`str`)[`str`]
        int(np.uint8(`int` % 256) * np.uint8(77)) ;; int(np.int16(`int` % 999) * 99 // 7)
    """,
    "float": """
        2x (`float` + `float`) ;; (`float` - `int`) ;; 2x (`float` * `float`) ;; (`int` * `float`)
        (`float` / `float`) ;; (`int` / (`int` or 4)) ;; (`float` // 0.75) ;; (`float` % -1.5)
        (`float` % (`float` or 2.0)) ;; (-`float`) ;; abs(`float`) ;; float(`int`)
        float(str(`float`)) ;; round(`float`, `int` % 4) ;; math.sqrt(abs(`float`))
        math.sqrt(`float`) ;; math.fmod(`float`, 2.0) ;; math.copysign(`float`, `float`)
        round(math.sin(`float`), 6) ;; round(math.log(abs(`float`) + 1), 6) ;; math.fabs(`int`)
        round(math.hypot(`float`, `int`), 3) ;; round(abs(`float`) ** 0.5, 6)
        sum(`list[float]`, 0.0) ;; float(np.float32(`float`) * 0.1 + np.float32(`int`))
    """,
    "bool": """
        3x (`int` < `int`) ;; (`int` <= `float`) ;; (`int` < `int` <= `int`) ;; (`int` % 2 == 0)
        2x (`E` == `E`) ;; (`E` != `E`) ;; 2x (`O` < `O`) ;; (`O` >= `O`) ;; (not `T`) ;; bool(`T`)
        2x (`bool` and `bool`) ;; 2x (`bool` or `bool`) ;; (not `bool`) ;; (`bool` ^ `bool`)
        (`E` in `list[E]`) ;; (`K` in `set[K]`) ;; (`K` not in `dict[K, T]`) ;; (`str` in `str`)
        (`int` in `range`) ;; (`int` in (1, 2, `int`)) ;; (`int` in `Run`) ;; (`int` in `bytes`)
        (`T | None` is None) ;; (`T | None` is not None) ;; (`@Link` is `@Link`)
        (`Colour` is `Colour`) ;; isinstance(`Token`, int) ;; isinstance(`Shape`, Circle)
        any(`bool with x:T` for $x in `list[T]`) ;; all(`bool with x:str` for $x in `str`)
        any(`list[int]`) ;; (`set[K]` <= `set[K]`) ;; `set[K]`.isdisjoint(`list[K]`)
        (`set[K]` > `set[K]`) ;; `str`.startswith(`str`) ;; `str`.endswith((`str`, 'b'))
        `str`.isdigit() ;; `str`.isalpha() ;; `str`.isupper() ;; `str`.islower() ;; `str`.isspace()
        `bytes`.isalnum() ;; `bytes`.startswith(`bytes`) ;; (`float`).is_integer()
        math.isclose(`float`, `float`) ;; (`int` in `dict[str, int]`.values())
    """,
    "str": """
        4x (`str` + `str`) ;; (`str` * (`int` % 3)) ;; 3x `str`[`slice`] ;; (`str` + 'é€')[`index`]
        `str`.upper() ;; `str`.lower() ;; `str`.strip() ;; `str`.lstrip(`str`)
        `str`.rstrip(`str`)
        `str`.replace(`str`, `str`) ;; `str`.replace(`str`, `str`, `int`) ;; `str`.zfill(`int` % 8)
        `str`.removeprefix(`str`) ;; `str`.removesuffix(`str`) ;; `str`.ljust(`int` % 8, 'é')
        `str`.rjust(5) ;; `str`.partition(`str` or ',')[`index`] ;; `str`.join(`list[str]`)
        ''.join(`str with x:T` for $x in `list[T]`) ;; '-'.join(reversed(`str`)) ;; (`str` or `str`)
        str(`int`) ;; str(`float`) ;; str(`bool`) ;; str(`list[int]`) ;; str(`Cell`) ;; hex(`int`)
        str(`int | None`) ;; str(`Token`) ;; chr(`int` % 900 + 32) ;; `bytes`.decode() ;; bin(`int`)
        `Colour`.name ;; `Item`.name ;; (`str` + '\\n\\t"\\\\{0}%s') ;; ','.join(map(str, `range`))
        2x f"{`@int`}é{`@str`}" ;; f"{`@float`} {`@bool`}{{}}" ;; 2x f"{`@int`:`int format`}"
        2x f"{`@float`:`float format`}" ;; f"<{`@str`:`str format`}>" ;; f"{`@list[float]`}"
    """,
    "bytes": """
        `str`.encode() ;; (`bytes` + `bytes`) ;; `bytes`[`slice`] ;; `bytes`.upper()
        (`bytes` * 2)
        `bytes`.strip() ;; `bytes`.replace(`bytes`, `bytes`) ;; b','.join(`bytes`.split())
        bytes([`int` % 256, 65]) ;; bytes($x % 128 for $x in `list[int]`)
    """,
    "Colour": "Colour(`int` % 2)",
    "Point": "(`Point` + `Point`) ;; Point(*`Cell`)",
    "Item": "`@Crate`.last() ;; `Crate`.item",
    "Cell": "divmod(`int`, `int` or 2) ;; `Cell`[::-1]",
    "Run": "tuple(`list[int]`) ;; (`Run` + `Run`) ;; `Run`[`slice`] ;; (`Run` + (`int`,))",
    "list[int]": """
        list(`range`) ;; list(`Run`) ;; list(`bytes`) ;; `@Item`.numbers() ;; `Item`.xs
        list(PRIMES) ;; sorted(`dict[str, int]`.values()) ;; list(map(len, `list[str]`))
    """,
    "list[str]": """
        `str`.split() ;; `str`.split(`str` or ',') ;; `str`.split(',', `int`) ;; list(`str`)
        `str`.splitlines() ;; sorted(`str`) ;; sorted(`list[str]`, key=len)
    """,
    "list[Pair]": """
        list(enumerate(`list[str]`)) ;; list(zip(`list[int]`, `str`))
        sorted(`dict[int, str]`.items())
    """,
    "list[O]": """
        sorted(`list[O]`) ;; sorted(`list[O]`, reverse=`bool`) ;; sorted(`set[O]`)
        sorted(`dict[O, T]`)
    """,
    "list[T]": """
        2x `list[T]`[`slice`] ;; (`list[T]` + `list[T]`) ;; list(`list[T]`) ;; `list[T]`.copy()
        (`list[T]` * (`int` % 3)) ;; ([`*T`] * 2) ;; list(reversed(`list[T]`)) ;; [`*T`, *`list[T]`]
        2x [`*T with x:U` for $x in `list[U]`] ;; 2x [`*T with x:int` for $x in `range`]
        [$x for $x in `list[T]` if `bool with x:T`] ;; (`list[T]` or `list[T]`)
        [`*T with x:int, y:U` for $x, $y in enumerate(`list[U]`) if `bool with x:int`]
        [$y for $x in `list[list[T]]` for $y in $x]
        sorted(`list[T]`, key=lambda $x: `O with x:T`)
        [`*T with x:int, y:int` for $x in range(3) for $y in range($x)]
    """,
    "set[K]": """
        set(`list[K]`) ;; (`set[K]` | `set[K]`) ;; (`set[K]` & `set[K]`) ;; (`set[K]` - `set[K]`)
        (`set[K]` ^ `set[K]`) ;; `set[K]`.union(`list[K]`) ;; `set[K]`.copy() ;; set(`dict[K, T]`)
        {`K with x:T` for $x in `list[T]`}
    """,
    "dict[K, T]": """
        dict(`dict[K, T]`) ;; `dict[K, T]`.copy() ;; {**`dict[K, T]`, `K`: `*T`}
        {`K with x:U`: `*T with x:U` for $x in `list[U]`} ;; dict(zip(`list[K]`, `list[T]`))
        {$k: $v for $k, $v in `dict[K, T]`.items() if $k != `@K`}
    """,
    "T | None": "`T` ;; `dict[K, T]`.get(`K`) ;; (`T` if `bool` else None)",
}

# What is no value.
PIECES = {
    "index": "4x 0 ;; 4x -1 ;; 2x 1 ;; -2 ;; 2x `@int` % 2",
    "slice": "1: ;; :-1 ;; : ;; ::-1 ;; ::2 ;; `int`: ;; :`int` ;; `int`:`int` ;; `int`:`int`:-2",
    "range": """
        2x range(3) ;; 2x range(`int` % 5) ;; range(1, `int` % 6) ;; range(`int` % 7, -1, -2)
        range(-2, 5, `int` % 3 + 1) ;; range(len(`@list[T]`))
    """,
    "int format": "5 ;; <4d ;; +d ;; 04 ;; é^7 ;; x ;; 08b ;; , ;; =+6 ;; .1f ;; X ;; o",
    "float format": ".2f ;; .0f ;; 9.3f ;; +.1e ;; 08.2f ;; ,.1f ;; .1% ;; <8 ;; +",
    "str format": "5 ;; >4 ;; €^6 ;; .2 ;; <4.1s",
    "error": "ValueError('no') ;; KeyError ;; RuntimeError(f\"é {`@int`}\")",
}

SIMPLE = """
    8x $x = `T``let x:T` ;; 8x $x = `@T``let x:T` ;; 2x $x: `type T` = `*T``let x:T`
    8x `=T` = `*T` ;; 4x `name T` = `T` ;; 3x `name T` = `@T` ;; `=V` = `=V` = `V`
    3x `=int` += `int` ;; `=int` -= `int` ;; `=int` *= `int` ;; `=int` //= 2 ;; `=int` ^= `int`
    `=float` += `float` ;; `=float` /= 4 ;; 2x `=str` += `str` ;; `=bytes` += `bytes`
    2x `=list[T]` += `*list[T]` ;; `=list[V]` *= 2 ;; `=set[K]` |= `set[K]` ;; `=set[K]` -= `set[K]`
    2x `a is =F`, `b is =F` = $b, $a ;; `=T`, `=U` = `*T`, `*U` ;; `=int`, `=str` = `Pair`
    $x, $y = `T`, `U``let x:T, y:U` ;; $x, $y = `Tagged``let x:int, y:list[int]`
    $x, $y = `Mark``let x:int, y:str` ;; $x, *$y = `list[T]``let x:T, y:list[T]`
    ($x, $y), $z = `Cell`, `T``let x:int, y:int, z:T` ;; $x, $y = `list[T]`[:2]`let x:T, y:T`
    `name int`, `name int` = `Cell` ;; `a is =int`, $x = divmod($a, 3)`let x:int`
    $x = `=T` = `*T``let x:T` ;; $x = $y = `T``let x:T, y:T`
    8x `@list[T]`.append(`*T`) ;; 2x `@list[T]`.extend(`*list[T]`) ;; `@list[T]`.reverse()
    2x `@list[T]`.insert(`int`, `*T`) ;; `@list[T]`.pop() ;; del `@list[T]`[`index`]
    del `@list[T]`[`slice`] ;; `@list[T]`[`int`:`int`] = `*list[T]` ;; `@list[O]`.sort()
    `@list[Item]`.sort(key=lambda $x: $x.name, reverse=`bool`) ;; `@list[T]`.clear()
    `@list[Link]`.sort(key=lambda $x: -$x.value) ;; `@list[list[T]]`.sort(key=len)
    `a is @list[E]`.remove($a[`index`]) ;; `@list[T]`.extend(`*T with x:int` for $x in `range`)
    heapq.heappush(`@list[O]`, `*O`) ;; $x = heapq.heappop(`@list[O]`)`let x:O`
    heapq.heapify(`@list[O]`) ;; 4x `@dict[K, T]`[`K`] = `*T` ;; del `@dict[K, T]`[`key K`]
    `@dict[K, T]`.pop(`K`, None) ;; `@dict[K, T]`.update(`*dict[K, T]`) ;; `@dict[K, T]`.clear()
    `@dict[K, list[T]]`.setdefault(`K`, []).append(`*T`) ;; 2x `@set[K]`.add(`K`)
    `a is @dict[str, int]`[`k is @str`] = $a.get($k, 0) + 1 ;; `@set[K]`.discard(`K`)
    `@set[K]`.remove(`key K`) ;; `@set[K]`.update(`list[K]`) ;; `@Item`.grow() ;; `T`
    `@Item`.take_from(`@Item`) ;; `@Crate`.put(`*Item`) ;; `@Link`.link(`Link`)
    `=list[T]` = [] ;; `=dict[K, T]` = {} ;; `=set[K]` = set() ;; assert `bool` or `bool`, `str`
    6x `see V` ;; 6x `call`
"""

COMPOUND = """
4x if `bool`:
    `block`

3x if `T`:
    `block`
else:
    `block`

if `bool`:
    `block`
elif `bool`:
    `block`
else:
    `block`

2x if `bool`:
    $x = `T`
else:
    `block`
    $x = `T``let x:T`

if ($x := `T`) and `bool with x:T`:
    `block with x:T`

2x $x = `T | None`
if $x is not None:
    `block with x:T`

$x = `T | None`
if $x is None:
    $x = `T``let x:T`

3x for $x in `range`:
    `loop with x:int`

4x for $x in `list[T]`:
    `loop with x:T`

for $x in `list[T]`:
    `loop with x:T`
    if `bool with x:T`:
        break
else:
    `block`

for $i, $x in enumerate(`list[T]`, `int`):
    `loop with i:int, x:T`

for $x, $y in zip(`list[T]`, reversed(`list[U]`)):
    `loop with x:T, y:U`

for $x in `str`:
    `loop with x:str`

for $x, $y in `list[Tagged]`:
    `loop with x:int, y:list[int]`

for $k in sorted(`a is @dict[K, T]`):
    $x = $a[$k]
    `loop with k:K, x:T`

for $x in `@dict[K, list[int]]`.values():
    $x.append(len($x))

for $k, $x in `@dict[str, Item]`.items():
    $x.name += $k

$x = `T`
for $y in `list[T]`:
    if `bool with x:T, y:T`:
        $x = $y`let x:T`

2x $n = 0
while $n < 3 and `bool`:
    $n += 1
    `loop`

$n = `int` % 4
while $n:
    $n -= 1
    `loop`
else:
    `block`

$n = 0
while True:
    `loop`
    $n += 1
    if $n > 2 or `bool`:
        break

$x = `*list[T]`
while $x:
    $y = $x.pop()
    `loop with y:T`

$x, $n = `@Link | None`, 0
while $x is not None and $n < 4:
    `block with x:Link`
    $x, $n = $x.next, $n + 1

2x $x = []
for $i in `range`:
    $x.append(`*T with i:int`)`let x:list[T]`

$x = {}
$x[`first K`] = `*T``let x:dict[K, T]`

$x = set()
for $y in `list[K]`:
    $x.add($y)`let x:set[K]`

$x = `*T`
`block with x:T`
`@list[T]`.append($x)

$x, $y = [], []
for $i in `range`:
    $y.append(`int with i:int`)
    if `bool with i:int`:
        $x.append($y)
        $y = []`let x:list[list[int]], y:list[int]`

$x = defaultdict(list)
for $y in `list[int]`:
    $x[$y % 2].append($y)
$z = $x[0]`let z:list[int]`

$x = deque(`*list[T]`)
$x.appendleft(`*T`)
$x.append($x.popleft())
$y = list($x)`let y:list[T]`

$x = `int`
if `bool`:
    $x += `float`
$y = $x * 2 + 0.0`let y:float`

$x = `T`
`block with x:T`
del $x
$x = `U``let x:U`

$x = `Token`
if isinstance($x, str):
    `block with x:str`
else:
    `block with x:int`

match `Token`:
    case 0 | 'a':
        `block`
    case int($x) if `bool with x:int`:
        `block with x:int`
    case str() as $y:
        `block with y:str`

2x match `Shape`:
    case Circle(radius=0):
        `block`
    case Circle($x):
        `block with x:int`
    case Path($y):
        `block with y:list[int]`

$x = `Shape`
if isinstance($x, Path):
    $y = $x.stops
    `block with y:list[int]`
else:
    $x.radius += 1

match `list[T]`:
    case []:
        `block`
    case [$x, $y]:
        `block with x:T, y:T`
    case [$x, *$z]:
        `block with x:T, z:list[T]`

match `int` % 3, `Colour`:
    case 0, _:
        `block`
    case $x, Colour.RED | Colour.BLUE:
        `block with x:int`
    case _:
        `block`

match `Item | None`:
    case None:
        `block`
    case Item($x, xs=$y):
        `block with x:int, y:list[int]`

if `bool` and `bool`:
    raise `error`

2x if `bool`:
    `leave`

def $f($x):
    `inner U with x:T`
$y = $f(`T`)`let y:U`

$x = `T`
$f = lambda $y: `U with x:T, y:int`
$z = [$f($x) for $x in `range`]`let x:T, z:list[U]`

$x = `int`
$z = [$y + $x for $y in ($x * 2 for $x in `list[int]`)]`let z:list[int]`

$x = `a is =F`
$a = `*F``let x:F`

`a is =list[T]` = [$x for $x in $a if `bool with x:T`]
"""

LITERALS, EXPRESSIONS, PIECES = (
    {type: _forms(text) for type, text in table.items()}
    for table in (LITERALS, EXPRESSIONS, PIECES)
)
SIMPLE, COMPOUND = _forms(SIMPLE), _forms(COMPOUND, "")
