# Embeds the runtime. After `cmake --install build --prefix PREFIX`:
#
#   cmake -S examples/embed -B /tmp/embed -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/embed
cmake_minimum_required(VERSION 3.25)
project(NextToken C)

find_package(Meshwright REQUIRED)
add_executable(next-token next_token.c)
target_link_libraries(next-token PRIVATE Meshwright::runtime)
