"""The SCS and SCE splits of CUB and NABirds, as class numbers counted from 1.

In SCS (easy) an unseen class shares its super-category with seen ones; in SCE (hard) it
does not. They are by Elhoseiny, Zhu, Zhang and Elgammal, "Link the head to the beak",
CVPR 2017. NABirds' numbering is the one under which their label files hold.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hrt_jax.data.task import Task
from hrt_jax.errors import InputError
from hrt_jax.semantics.attributes import Attributes

SPLITS = ("scs", "sce")


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), int)


CUB_UNSEEN = {
    "scs": _numbers("""
        1 4 6 8 9 14 23 29 31 33 34 35 36 37 38 43 49 51 53 66 72 79 83 84 86 91 95 96
        98 101 102 103 112 114 119 121 130 135 138 147 156 163 165 166 180 183 185 186
        187 197
        """),
    "sce": np.arange(161, 201),
}
NABIRDS_UNSEEN = {
    "scs": _numbers("""
        4 19 20 23 27 37 39 43 47 52 57 60 71 74 75 81 87 88 93 103 104 117 118 125
        127 128 129 133 141 142 146 151 156 160 165 166 171 182 184 185 190 195 200
        201 207 211 212 220 227 232 239 240 244 247 253 257 261 263 269 276 280 281
        296 304 314 323 333 340 346 347 356 359 361 363 370 380 381 390 392 397 398
        """),
    "sce": _numbers("""
        2 7 8 17 31 46 60 70 88 91 92 95 103 128 129 130 131 209 210 211 212 213 214
        215 216 217 218 219 220 221 222 228 233 237 243 251 252 253 254 263 264 265
        266 267 268 269 270 271 272 280 281 282 283 284 285 286 287 288 289 293 355
        356 386 387 388 389 390 391 392 393 394 395 396 397 398 399 400 401 402 403
        404
        """),
}
# The node of NABirds' hierarchy.txt that each class number stands for.
NABIRDS_NODES = _numbers("""
    23 31 33 44 56 61 73 74 81 84 87 90 92 94 99 102 103 107 108 110 114 116 118 120
    122 123 127 128 129 130 132 134 135 144 145 147 152 153 155 157 158 159 161 167
    168 169 170 173 174 175 176 179 180 181 184 186 187 190 192 194 198 200 201 202
    203 209 210 213 214 216 218 219 224 225 228 229 232 234 235 238 239 240 241 242
    243 244 254 259 264 268 274 291 294 306 310 311 391 403 408 412 416 419 427 430
    439 441 442 443 444 445 191 237 245 246 247 248 249 250 27 42 51 57 60 67 72 98
    109 43 131 193 220 49 185 215 133 75 104 195 221 29 41 58 71 85 115 148 160 208
    223 233 28 40 53 66 83 93 166 54 136 211 162 204 26 30 35 39 46 50 59 65 70 78 82
    86 91 97 100 106 117 121 126 146 149 154 45 76 105 137 171 196 222 138 77 139 197
    37 62 88 111 140 163 182 205 226 141 34 52 68 142 47 63 79 95 112 124 150 164 177
    188 206 230 568 574 575 576 577 582 584 589 591 24 36 687 690 691 704 706 714 715
    718 719 722 723 726 728 729 737 740 742 744 695 710 725 739 432 287 385 421 571
    592 707 730 261 278 303 406 424 569 587 692 717 734 433 434 284 413 579 711 435
    265 288 386 422 572 593 708 731 387 594 436 388 595 437 262 279 304 407 425 570
    588 693 735 275 389 438 596 720 440 390 597 251 253 260 266 272 276 283 289 293
    305 308 405 417 423 564 573 598 688 702 709 713 721 724 732 736 743 745 252 258
    267 273 282 290 302 309 410 418 426 431 567 583 686 694 705 411 738 277 292 404
    429 565 578 590 255 269 280 585 685 703 256 270 281 300 312 409 420 562 586 684
    701 716 727 741 383 682 263 285 307 414 563 580 689 712 733 257 271 286 301 384
    415 428 566 581 683
    """)


def category_task(
    images: Sequence[Any],
    labels: np.ndarray,
    class_names: Sequence[str],
    class_vectors: np.ndarray,
    attributes: Attributes,
    *,
    unseen_numbers: np.ndarray,
) -> Task:
    """A task that trains on all images of seen classes, and tests on unseen ones."""
    if unseen_numbers.max() > len(class_names):
        raise InputError(
            f"The data has {len(class_names)} classes, but its split names class "
            f"{unseen_numbers.max()}. Use the whole data set."
        )
    is_unseen = np.isin(np.arange(len(class_names)) + 1, unseen_numbers)
    return Task(
        images=tuple(images),
        labels=labels,
        train=np.flatnonzero(~is_unseen[labels]),
        test=np.flatnonzero(is_unseen[labels]),
        class_names=tuple(class_names),
        class_vectors=class_vectors.astype(np.float32),
        is_unseen=is_unseen,
        attributes=attributes,
    )
