"""Everyday subjects, against which a catalogue's names compete for a photo (NegLabel; Jiang et al., 2024).

No place is among them: a wood or a street is the background of whatever is photographed there.
"""

_SUBJECTS = (
    "person, man, woman, child, baby, face, crowd of people, hand, "
    "dog, puppy, cat, bird, songbird, seabird, duck, horse, cow, sheep, pig, monkey, elephant, lion, rabbit, fish, "
    "snake, frog, insect, butterfly, spider, seashell, flower, houseplant, mushroom, "
    "fruit, vegetable, meal, bread, cake, drink, bottle, food package, supermarket shelf, "
    "car, truck, bus, train, bicycle, motorcycle, boat, airplane, traffic sign, building, bridge, statue, "
    "chair, table, sofa, bed, lamp, door, cup, cooking pot, clock, book, toy, ball, musical instrument, "
    "computer, phone, television, camera, circuit board, machine, tool, screw, cable, coin, "
    "shirt, dress, shoe, hat, bag, piece of jewellery"
)
_PICTURES = (
    "a blank white image",
    "a blank black image",
    "a plain grey image",
    "a solid colour",
    "random noise",
    "an abstract pattern",
    "a screenshot of text",
    "a screenshot of a web page",
    "a printed document",
    "handwriting",
    "a chart",
    "a map",
    "a logo",
    "a cartoon",
    "a painting",
    "a medical scan",
    "an image from a microscope",
    "a satellite image",
)
EVERYDAY_TEXTS = (*(f"a photo of a {subject}." for subject in _SUBJECTS.split(", ")), *_PICTURES)
