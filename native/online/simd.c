/* Compiles the online learners for one instruction set. */
#include "isa/target.h"

#ifdef TARGET
#include "online/examples.h"
#include "online/sentences.h"

const OnlineKernels OF_THIS_ISA(online) = {
    .learn_examples = learn_examples,
    .learn_sentences = learn_sentences,
    .tag_sentences = tag_sentences,
};
#endif
