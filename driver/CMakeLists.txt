# Free of LLVM.
mw_library(mw_report report LINK mw_runtime mw_machine nlohmann_json::nlohmann_json)
mw_embed(driver/report/html/Style.inc report/html/style.css)
mw_add_library(mw_execute execute LINK mw_report mw_onnx_file)

mw_mlir_library(mw_driver . EXCEPT report execute
                LINK mw_execute mw_passes mw_text mw_stablehlo mw_onnx mw_huggingface mw_tokenizer
                     mw_codegen_cpu mw_codegen_cuda mw_reference)
