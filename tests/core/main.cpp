// core_tests NAME runs that test.
#include "testing.hpp"

int main(int, char** arguments) { cunest::test::all_tests.at(arguments[1])(); }
