// Objects that stay usable while the process exits, since a program's destructors may still launch
// kernels and call the runtime. Each is made on first use.
#pragma once

#include <pthread.h>

#include <utility>

namespace cunest::cpu {

template <class T>
T& forever() {
    static T& object = *new T;
    return object;
}

// Destroyed when its thread ends, but not by `exit`, which would destroy a `thread_local T`.
template <class T>
T& per_thread() {
    static thread_local T* object = nullptr;
    static pthread_key_t key;
    static const int no_key =
        pthread_key_create(&key, [](void*) { delete std::exchange(object, nullptr); });
    if (object) return *object;
    if (!no_key) pthread_setspecific(key, &object);
    return *(object = new T);
}

}  // namespace cunest::cpu
