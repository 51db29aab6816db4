# VARVE_QUICK: optimising these layers takes far longer than it saves their tests.
set(VARVE_LARGE_BATCHES ON)
set(targets varve varve-pull varve_diagnostics varve_engine varve_engine_test_support varve_gpu varve_hub
            varve_line_editor varve_model varve_platform varve_routes varve_selftest varve_server varve_server_support
            varve_test_support varve_web)
# Under sanitizers, the fuzzers and the tests spend most of their time in these.
if(NOT VARVE_SANITIZE)
  list(APPEND targets varve_gguf varve_image varve_text)
endif()
foreach(target ${targets})
  if(TARGET ${target})
    target_compile_options(${target} PRIVATE ${varve_least_optimised})
  endif()
endforeach()
