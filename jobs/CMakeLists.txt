# Free of LLVM.
mw_library(mw_report report LINK mw_compiler_report mw_machine)
mw_embed(jobs/report/html/Style.inc report/html/style.css)
mw_add_library(mw_execute execute LINK mw_report mw_session)
mw_library(mw_tokenizer tokenizer LINK mw_tensors mw_unicode)
mw_library(mw_corpus corpus LINK mw_tokenizer mw_runtime)
mw_embed(jobs/corpus/Sources.inc ${PROJECT_SOURCE_DIR}/python/meshwright/_text/*.py)

mw_mlir_library(mw_jobs . EXCEPT report execute tokenizer corpus
                LINK mw_compiler mw_execute mw_stablehlo mw_onnx mw_huggingface mw_corpus mw_reference)
