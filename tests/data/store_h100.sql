-- Seven dispatches of a format 5 store that a release wrote on an H100. Never edit this.
PRAGMA application_id = 1230140526;
PRAGMA user_version = 5;
BEGIN TRANSACTION;
CREATE TABLE dispatches (
             id INTEGER PRIMARY KEY,
             key TEXT NOT NULL UNIQUE,
             name TEXT NOT NULL,
             ir TEXT NOT NULL,
             target TEXT NOT NULL,
             flags TEXT NOT NULL,
             device TEXT NOT NULL,
             timer TEXT NOT NULL,
             iree_version TEXT NOT NULL, sizes TEXT NOT NULL DEFAULT '', exactly_as TEXT NOT NULL DEFAULT '', fingerprint TEXT NOT NULL DEFAULT '', family TEXT NOT NULL DEFAULT '', volumes TEXT NOT NULL DEFAULT '[]');
INSERT INTO "dispatches" VALUES(74,'422ff2ed4975c43802d9b17f6745b2e642e15eb8484729744482bb04b387d646','main$async_dispatch_4_elementwise_2048x1536_f16','module {
  flow.executable private @dispatch {
    flow.executable.export public @kernel workgroups() -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      flow.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @kernel(%arg0: !iree_tensor_ext.dispatch.tensor<readonly:tensor<2048x1536xf16>>, %arg1: !iree_tensor_ext.dispatch.tensor<readonly:tensor<1536xf16>>, %arg2: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2048x1536xf16>>) {
        %0 = iree_tensor_ext.dispatch.tensor.load %arg0, offsets = [0, 0], sizes = [2048, 1536], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<2048x1536xf16>> -> tensor<2048x1536xf16>
        %1 = iree_tensor_ext.dispatch.tensor.load %arg1, offsets = [0], sizes = [1536], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<1536xf16>> -> tensor<1536xf16>
        %2 = tensor.empty() : tensor<2048x1536xf16>
        %3 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%0, %1 : tensor<2048x1536xf16>, tensor<1536xf16>) outs(%2 : tensor<2048x1536xf16>) {
        ^bb0(%in: f16, %in_0: f16, %out: f16):
          %4 = arith.addf %in, %in_0 : f16
          linalg.yield %4 : f16
        } -> tensor<2048x1536xf16>
        iree_tensor_ext.dispatch.tensor.store %3, %arg2, offsets = [0, 0], sizes = [2048, 1536], strides = [1, 1] : tensor<2048x1536xf16> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2048x1536xf16>>
        return
      }
    }
  }
  func.func @main(%arg0: tensor<2048x1536xf16>, %arg1: tensor<1536xf16>) -> tensor<2048x1536xf16> {
    %0 = flow.dispatch @dispatch::@kernel(%arg0, %arg1) : (tensor<2048x1536xf16>, tensor<1536xf16>) -> tensor<2048x1536xf16>
    return %0 : tensor<2048x1536xf16>
  }
}','sm_80','[]','NVIDIA H100 80GB HBM3','cupti','3.14.0rc20261115','','','74284316b4bf5bdf','elementwise 16 xx','[1, 2048, 1536, 1]');
INSERT INTO "dispatches" VALUES(129,'f17e147031b6b5941f262d55f6536183af38ed0c5ed05d2f4282eda6b8a11619','main$async_dispatch_73_attention_2x10x4096x64x64x64','module {
  flow.executable private @dispatch {
    flow.executable.export public @kernel workgroups() -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      flow.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @kernel(%arg0: !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x10x4096x64xf16>>, %arg1: !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x10x64x64xf16>>, %arg2: !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x10x64x64xf16>>, %arg3: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x4096x10x64xf16>>) {
        %cst = arith.constant 1.250000e-01 : f32
        %0 = iree_tensor_ext.dispatch.tensor.load %arg0, offsets = [0, 0, 0, 0], sizes = [2, 10, 4096, 64], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x10x4096x64xf16>> -> tensor<2x10x4096x64xf16>
        %1 = iree_tensor_ext.dispatch.tensor.load %arg1, offsets = [0, 0, 0, 0], sizes = [2, 10, 64, 64], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x10x64x64xf16>> -> tensor<2x10x64x64xf16>
        %2 = iree_tensor_ext.dispatch.tensor.load %arg2, offsets = [0, 0, 0, 0], sizes = [2, 10, 64, 64], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x10x64x64xf16>> -> tensor<2x10x64x64xf16>
        %3 = tensor.empty() : tensor<2x4096x10x64xf16>
        %4 = tensor.empty() : tensor<2x10x4096x64xf16>
        %5 = iree_linalg_ext.attention <indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d4)>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d5, d4)>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d3, d5)>, affine_map<(d0, d1, d2, d3, d4, d5) -> ()>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3)>]> ins(%0, %1, %2, %cst : tensor<2x10x4096x64xf16>, tensor<2x10x64x64xf16>, tensor<2x10x64x64xf16>, f32) outs(%4 : tensor<2x10x4096x64xf16>) {
        ^bb0(%arg4: f32):
          iree_linalg_ext.yield %arg4 : f32
        } -> tensor<2x10x4096x64xf16>
        %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d2, d1, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%5 : tensor<2x10x4096x64xf16>) outs(%3 : tensor<2x4096x10x64xf16>) {
        ^bb0(%in: f16, %out: f16):
          linalg.yield %in : f16
        } -> tensor<2x4096x10x64xf16>
        iree_tensor_ext.dispatch.tensor.store %6, %arg3, offsets = [0, 0, 0, 0], sizes = [2, 4096, 10, 64], strides = [1, 1, 1, 1] : tensor<2x4096x10x64xf16> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x4096x10x64xf16>>
        return
      }
    }
  }
  func.func @main(%arg0: tensor<2x10x4096x64xf16>, %arg1: tensor<2x10x64x64xf16>, %arg2: tensor<2x10x64x64xf16>) -> tensor<2x4096x10x64xf16> {
    %0 = flow.dispatch @dispatch::@kernel(%arg0, %arg1, %arg2) : (tensor<2x10x4096x64xf16>, tensor<2x10x64x64xf16>, tensor<2x10x64x64xf16>) -> tensor<2x4096x10x64xf16>
    return %0 : tensor<2x4096x10x64xf16>
  }
}','sm_80','[]','NVIDIA H100 80GB HBM3','cupti','3.14.0rc20261115','','','3258a40b4415833d','attention 16 xx','[20, 4096, 64, 64]');
INSERT INTO "dispatches" VALUES(151,'139eaf166456d790dec90fa80b620765d2522fd70fcfe0865767872bd8579cda','main$async_dispatch_68_matmul_128x640x2048_f16xf16xf32','module {
  flow.executable private @dispatch {
    flow.executable.export public @kernel workgroups() -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      flow.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @kernel(%arg0: !iree_tensor_ext.dispatch.tensor<readonly:tensor<128x2048xf16>>, %arg1: !iree_tensor_ext.dispatch.tensor<readonly:tensor<640x2048xf16>>, %arg2: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<128x640xf32>>) {
        %cst = arith.constant 0.000000e+00 : f32
        %0 = iree_tensor_ext.dispatch.tensor.load %arg0, offsets = [0, 0], sizes = [128, 2048], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<128x2048xf16>> -> tensor<128x2048xf16>
        %1 = iree_tensor_ext.dispatch.tensor.load %arg1, offsets = [0, 0], sizes = [640, 2048], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<640x2048xf16>> -> tensor<640x2048xf16>
        %2 = tensor.empty() : tensor<128x640xf32>
        %3 = linalg.fill ins(%cst : f32) outs(%2 : tensor<128x640xf32>) -> tensor<128x640xf32>
        %4 = linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>] ins(%0, %1 : tensor<128x2048xf16>, tensor<640x2048xf16>) outs(%3 : tensor<128x640xf32>) -> tensor<128x640xf32>
        iree_tensor_ext.dispatch.tensor.store %4, %arg2, offsets = [0, 0], sizes = [128, 640], strides = [1, 1] : tensor<128x640xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<128x640xf32>>
        return
      }
    }
  }
  func.func @main(%arg0: tensor<128x2048xf16>, %arg1: tensor<640x2048xf16>) -> tensor<128x640xf32> {
    %0 = flow.dispatch @dispatch::@kernel(%arg0, %arg1) : (tensor<128x2048xf16>, tensor<640x2048xf16>) -> tensor<128x640xf32>
    return %0 : tensor<128x640xf32>
  }
}','sm_80','[]','NVIDIA H100 80GB HBM3','cupti','3.14.0rc20261115','','','e15fd18596ad64da','gemm 16 kk','[1, 128, 640, 2048]');
INSERT INTO "dispatches" VALUES(173,'ea61a1d044bf8082535b4491a84cd6cca3866faa7799144f3724d751fc3a02dd','main$async_dispatch_2030_conv_2x4x128x128x320x3x3_f16xf16xf32','module {
  flow.executable private @dispatch {
    flow.executable.export public @kernel workgroups() -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      flow.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @kernel(%arg0: !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x320x130x130xf16>>, %arg1: !iree_tensor_ext.dispatch.tensor<readonly:tensor<4x320x3x3xf16>>, %arg2: !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf16>>, %arg3: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x4x128x128xf16>>) {
        %cst = arith.constant 0.000000e+00 : f32
        %0 = iree_tensor_ext.dispatch.tensor.load %arg0, offsets = [0, 0, 0, 0], sizes = [2, 320, 130, 130], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x320x130x130xf16>> -> tensor<2x320x130x130xf16>
        %1 = iree_tensor_ext.dispatch.tensor.load %arg1, offsets = [0, 0, 0, 0], sizes = [4, 320, 3, 3], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<4x320x3x3xf16>> -> tensor<4x320x3x3xf16>
        %2 = iree_tensor_ext.dispatch.tensor.load %arg2, offsets = [0], sizes = [4], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf16>> -> tensor<4xf16>
        %3 = tensor.empty() : tensor<2x4x128x128xf16>
        %4 = tensor.empty() : tensor<2x4x128x128xf32>
        %5 = linalg.fill ins(%cst : f32) outs(%4 : tensor<2x4x128x128xf32>) -> tensor<2x4x128x128xf32>
        %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d4, d2 + d5, d3 + d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d1, d4, d5, d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%0, %1 : tensor<2x320x130x130xf16>, tensor<4x320x3x3xf16>) outs(%5 : tensor<2x4x128x128xf32>) attrs =  {linalg.memoized_indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d4, d2 + d5, d3 + d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d1, d4, d5, d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>]} {
        ^bb0(%in: f16, %in_0: f16, %out: f32):
          %8 = arith.extf %in : f16 to f32
          %9 = arith.extf %in_0 : f16 to f32
          %10 = arith.mulf %8, %9 : f32
          %11 = arith.addf %out, %10 : f32
          linalg.yield %11 : f32
        } -> tensor<2x4x128x128xf32>
        %7 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d1)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%6, %2 : tensor<2x4x128x128xf32>, tensor<4xf16>) outs(%3 : tensor<2x4x128x128xf16>) {
        ^bb0(%in: f32, %in_0: f16, %out: f16):
          %8 = arith.extf %in_0 : f16 to f32
          %9 = arith.addf %in, %8 : f32
          %10 = arith.truncf %9 : f32 to f16
          linalg.yield %10 : f16
        } -> tensor<2x4x128x128xf16>
        iree_tensor_ext.dispatch.tensor.store %7, %arg3, offsets = [0, 0, 0, 0], sizes = [2, 4, 128, 128], strides = [1, 1, 1, 1] : tensor<2x4x128x128xf16> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x4x128x128xf16>>
        return
      }
    }
  }
  func.func @main(%arg0: tensor<2x320x130x130xf16>, %arg1: tensor<4x320x3x3xf16>, %arg2: tensor<4xf16>) -> tensor<2x4x128x128xf16> {
    %0 = flow.dispatch @dispatch::@kernel(%arg0, %arg1, %arg2) : (tensor<2x320x130x130xf16>, tensor<4x320x3x3xf16>, tensor<4xf16>) -> tensor<2x4x128x128xf16>
    return %0 : tensor<2x4x128x128xf16>
  }
}','sm_80','[]','NVIDIA H100 80GB HBM3','cupti','3.14.0rc20261115','','','5c8595fbb5c376b0','conv 16 xk','[1, 32768, 4, 2880]');
INSERT INTO "dispatches" VALUES(174,'2a02a783c2dedf81e7f1a9f8adb71fa61af408cde84312bbfac21919843fb1cb','main$async_dispatch_20_conv_2x320x128x128x4x3x3_f16xf16xf32','module {
  flow.executable private @dispatch {
    flow.executable.export public @kernel workgroups() -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      flow.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @kernel(%arg0: !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x4x130x130xf16>>, %arg1: !iree_tensor_ext.dispatch.tensor<readonly:tensor<320x4x3x3xf16>>, %arg2: !iree_tensor_ext.dispatch.tensor<readonly:tensor<320xf16>>, %arg3: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x320x128x128xf16>>) {
        %cst = arith.constant 0.000000e+00 : f32
        %0 = iree_tensor_ext.dispatch.tensor.load %arg0, offsets = [0, 0, 0, 0], sizes = [2, 4, 130, 130], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x4x130x130xf16>> -> tensor<2x4x130x130xf16>
        %1 = iree_tensor_ext.dispatch.tensor.load %arg1, offsets = [0, 0, 0, 0], sizes = [320, 4, 3, 3], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<320x4x3x3xf16>> -> tensor<320x4x3x3xf16>
        %2 = iree_tensor_ext.dispatch.tensor.load %arg2, offsets = [0], sizes = [320], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<320xf16>> -> tensor<320xf16>
        %3 = tensor.empty() : tensor<2x320x128x128xf16>
        %4 = tensor.empty() : tensor<2x320x128x128xf32>
        %5 = linalg.fill ins(%cst : f32) outs(%4 : tensor<2x320x128x128xf32>) -> tensor<2x320x128x128xf32>
        %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d4, d2 + d5, d3 + d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d1, d4, d5, d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%0, %1 : tensor<2x4x130x130xf16>, tensor<320x4x3x3xf16>) outs(%5 : tensor<2x320x128x128xf32>) attrs =  {linalg.memoized_indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d4, d2 + d5, d3 + d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d1, d4, d5, d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>]} {
        ^bb0(%in: f16, %in_0: f16, %out: f32):
          %8 = arith.extf %in : f16 to f32
          %9 = arith.extf %in_0 : f16 to f32
          %10 = arith.mulf %8, %9 : f32
          %11 = arith.addf %out, %10 : f32
          linalg.yield %11 : f32
        } -> tensor<2x320x128x128xf32>
        %7 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d1)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%6, %2 : tensor<2x320x128x128xf32>, tensor<320xf16>) outs(%3 : tensor<2x320x128x128xf16>) {
        ^bb0(%in: f32, %in_0: f16, %out: f16):
          %8 = arith.extf %in_0 : f16 to f32
          %9 = arith.addf %in, %8 : f32
          %10 = arith.truncf %9 : f32 to f16
          linalg.yield %10 : f16
        } -> tensor<2x320x128x128xf16>
        iree_tensor_ext.dispatch.tensor.store %7, %arg3, offsets = [0, 0, 0, 0], sizes = [2, 320, 128, 128], strides = [1, 1, 1, 1] : tensor<2x320x128x128xf16> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x320x128x128xf16>>
        return
      }
    }
  }
  func.func @main(%arg0: tensor<2x4x130x130xf16>, %arg1: tensor<320x4x3x3xf16>, %arg2: tensor<320xf16>) -> tensor<2x320x128x128xf16> {
    %0 = flow.dispatch @dispatch::@kernel(%arg0, %arg1, %arg2) : (tensor<2x4x130x130xf16>, tensor<320x4x3x3xf16>, tensor<320xf16>) -> tensor<2x320x128x128xf16>
    return %0 : tensor<2x320x128x128xf16>
  }
}','sm_80','[]','NVIDIA H100 80GB HBM3','cupti','3.14.0rc20261115','','','2c8acfbc527368c3','conv 16 xk','[1, 32768, 320, 36]');
INSERT INTO "dispatches" VALUES(222,'8569375909522f63ffbab305771a93ddaa8f00521d83b67a1742c44781ddc3b7','gemm:128x1280x2048,f16,nt','module {
  flow.executable private @dispatch {
    flow.executable.export public @kernel workgroups() -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      flow.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @kernel(%arg0: !iree_tensor_ext.dispatch.tensor<readonly:tensor<128x2048xf16>>, %arg1: !iree_tensor_ext.dispatch.tensor<readonly:tensor<1280x2048xf16>>, %arg2: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<128x1280xf16>>) {
        %cst = arith.constant 0.000000e+00 : f32
        %0 = iree_tensor_ext.dispatch.tensor.load %arg0, offsets = [0, 0], sizes = [128, 2048], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<128x2048xf16>> -> tensor<128x2048xf16>
        %1 = iree_tensor_ext.dispatch.tensor.load %arg1, offsets = [0, 0], sizes = [1280, 2048], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<1280x2048xf16>> -> tensor<1280x2048xf16>
        %2 = tensor.empty() : tensor<128x1280xf16>
        %3 = tensor.empty() : tensor<128x1280xf32>
        %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<128x1280xf32>) -> tensor<128x1280xf32>
        %5 = linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>] ins(%0, %1 : tensor<128x2048xf16>, tensor<1280x2048xf16>) outs(%4 : tensor<128x1280xf32>) -> tensor<128x1280xf32>
        %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%5 : tensor<128x1280xf32>) outs(%2 : tensor<128x1280xf16>) {
        ^bb0(%in: f32, %out: f16):
          %7 = arith.truncf %in : f32 to f16
          linalg.yield %7 : f16
        } -> tensor<128x1280xf16>
        iree_tensor_ext.dispatch.tensor.store %6, %arg2, offsets = [0, 0], sizes = [128, 1280], strides = [1, 1] : tensor<128x1280xf16> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<128x1280xf16>>
        return
      }
    }
  }
  func.func @main(%arg0: tensor<128x2048xf16>, %arg1: tensor<1280x2048xf16>) -> tensor<128x1280xf16> {
    %0 = flow.dispatch @dispatch::@kernel(%arg0, %arg1) : (tensor<128x2048xf16>, tensor<1280x2048xf16>) -> tensor<128x1280xf16>
    return %0 : tensor<128x1280xf16>
  }
}','sm_80','[]','NVIDIA H100 80GB HBM3','cupti','3.14.0rc20261115','','','ea906b5dd141de5b','','[]');
INSERT INTO "dispatches" VALUES(226,'8930afb53f76f030935fc8b21a966b022f83c0690b913a781133a11feb4fd387','conv:2x34x34x1280,filters=1280,kernel=3x3,f16,nhwc','module {
  flow.executable private @dispatch {
    flow.executable.export public @kernel workgroups() -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      flow.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @kernel(%arg0: !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x34x34x1280xf16>>, %arg1: !iree_tensor_ext.dispatch.tensor<readonly:tensor<3x3x1280x1280xf16>>, %arg2: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x32x32x1280xf16>>) {
        %cst = arith.constant 0.000000e+00 : f32
        %0 = iree_tensor_ext.dispatch.tensor.load %arg0, offsets = [0, 0, 0, 0], sizes = [2, 34, 34, 1280], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<2x34x34x1280xf16>> -> tensor<2x34x34x1280xf16>
        %1 = iree_tensor_ext.dispatch.tensor.load %arg1, offsets = [0, 0, 0, 0], sizes = [3, 3, 1280, 1280], strides = [1, 1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<3x3x1280x1280xf16>> -> tensor<3x3x1280x1280xf16>
        %2 = tensor.empty() : tensor<2x32x32x1280xf16>
        %3 = tensor.empty() : tensor<2x32x32x1280xf32>
        %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<2x32x32x1280xf32>) -> tensor<2x32x32x1280xf32>
        %5 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1 + d4, d2 + d5, d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d4, d5, d6, d3)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%0, %1 : tensor<2x34x34x1280xf16>, tensor<3x3x1280x1280xf16>) outs(%4 : tensor<2x32x32x1280xf32>) {
        ^bb0(%in: f16, %in_0: f16, %out: f32):
          %7 = arith.extf %in : f16 to f32
          %8 = arith.extf %in_0 : f16 to f32
          %9 = arith.mulf %7, %8 : f32
          %10 = arith.addf %out, %9 : f32
          linalg.yield %10 : f32
        } -> tensor<2x32x32x1280xf32>
        %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%5 : tensor<2x32x32x1280xf32>) outs(%2 : tensor<2x32x32x1280xf16>) {
        ^bb0(%in: f32, %out: f16):
          %7 = arith.truncf %in : f32 to f16
          linalg.yield %7 : f16
        } -> tensor<2x32x32x1280xf16>
        iree_tensor_ext.dispatch.tensor.store %6, %arg2, offsets = [0, 0, 0, 0], sizes = [2, 32, 32, 1280], strides = [1, 1, 1, 1] : tensor<2x32x32x1280xf16> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x32x32x1280xf16>>
        return
      }
    }
  }
  func.func @main(%arg0: tensor<2x34x34x1280xf16>, %arg1: tensor<3x3x1280x1280xf16>) -> tensor<2x32x32x1280xf16> {
    %0 = flow.dispatch @dispatch::@kernel(%arg0, %arg1) : (tensor<2x34x34x1280xf16>, tensor<3x3x1280x1280xf16>) -> tensor<2x32x32x1280xf16>
    return %0 : tensor<2x32x32x1280xf16>
  }
}','sm_80','[]','NVIDIA H100 80GB HBM3','cupti','3.14.0rc20261115','','','7dd438147001b8ce','','[]');
CREATE TABLE measurements (
             run_id INTEGER NOT NULL REFERENCES runs,
             dispatch_id INTEGER NOT NULL REFERENCES dispatches,
             name TEXT NOT NULL,
             default_us REAL NOT NULL,
             tuned_us REAL,
             vendor_us REAL,
             calls INTEGER NOT NULL,
             kind TEXT,
             flops REAL,
             traffic_bytes REAL,
             peak_tflops REAL,
             peak_gb_per_s REAL);
INSERT INTO "measurements" VALUES(4,74,'main$async_dispatch_4_elementwise_2048x1536_f16',8.48,3.104,NULL,4,'elementwise',0.0,12585984.0,6.69081600000000094059e+01,2871.0);
INSERT INTO "measurements" VALUES(5,151,'main$async_dispatch_68_matmul_128x640x2048_f16xf16xf32',27.072,3.808,NULL,20,'gemm',335544320.0,3473408.0,1.07053056000000015044e+03,2871.0);
INSERT INTO "measurements" VALUES(5,129,'main$async_dispatch_73_attention_2x10x4096x64x64x64',21.729,9.92,NULL,10,'attention',1342177280.0,21299200.0,1.07053056000000015044e+03,2871.0);
INSERT INTO "measurements" VALUES(5,173,'main$async_dispatch_2030_conv_2x4x128x128x320x3x3_f16xf16xf32',167.394,60.417,NULL,1,'conv',754974720.0,21917192.0,1.07053056000000015044e+03,2871.0);
INSERT INTO "measurements" VALUES(5,174,'main$async_dispatch_20_conv_2x320x128x128x4x3x3_f16xf16xf32',45.441,11.52,NULL,1,'conv',754974720.0,21265600.0,1.07053056000000015044e+03,2871.0);
INSERT INTO "measurements" VALUES(6,222,'gemm:128x1280x2048,f16,nt',27.232,4.832,5.12,1,'gemm',671088640.0,6094848.0,1.07053056000000015044e+03,2871.0);
INSERT INTO "measurements" VALUES(6,226,'conv:2x34x34x1280,filters=1280,kernel=3x3,f16,nhwc',745.033,134.2895,92.033,1,'conv',60397977600.0,40652800.0,1.07053056000000015044e+03,2871.0);
CREATE TABLE model_times (
             run_id INTEGER NOT NULL REFERENCES runs,
             name TEXT NOT NULL,
             default_ms REAL NOT NULL,
             tuned_ms REAL NOT NULL);
CREATE TABLE rewrites (
             dispatch_id INTEGER PRIMARY KEY REFERENCES dispatches,
             label TEXT NOT NULL,
             configs TEXT NOT NULL,
             spec TEXT NOT NULL);
CREATE TABLE runs (
             id INTEGER PRIMARY KEY,
             command TEXT NOT NULL,
             inputs TEXT NOT NULL,
             finished_at TEXT NOT NULL);
INSERT INTO "runs" VALUES(4,'tune','["qwen.mlir"]','2026-12-29 10:36:58');
INSERT INTO "runs" VALUES(5,'tune','["unet.mlir"]','2026-12-29 10:40:10');
INSERT INTO "runs" VALUES(6,'compare','["suite:headline"]','2026-12-29 10:43:26');
CREATE TABLE trials (
             id INTEGER PRIMARY KEY,
             dispatch_id INTEGER NOT NULL REFERENCES dispatches,
             knobs TEXT NOT NULL,
             config TEXT NOT NULL,
             status TEXT NOT NULL,
             time_us REAL,
             detail TEXT NOT NULL,
             digest TEXT,
             finished_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, estimate_us REAL,
             UNIQUE (dispatch_id, config));
INSERT INTO "trials" VALUES(298,74,'{"tile_m": 16, "tile_n": 96, "vector_m": 1, "vector_n": 8, "staging": "direct"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{thread = [1, 8], workgroup = [16, 96]}>, translation_info = <pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [192, 1, 1] subgroup_size = 32, {gpu_pipeline_options = #iree_gpu.pipeline_options<no_reduce_shared_memory_bank_conflicts = false, use_igemm_convolution = false>}>>','measured',3.104,'','c45878cfd5a2bc94da657b669bc200ac0d3f059c35e5f22c61f7ae4a33bb6620','2026-12-29 10:36:43',7.06560611724853515625e+00);
INSERT INTO "trials" VALUES(299,74,'{"tile_m": 256, "tile_n": 16, "vector_m": 1, "vector_n": 8, "staging": "direct"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{thread = [1, 8], workgroup = [256, 16]}>, translation_info = <pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [512, 1, 1] subgroup_size = 32, {gpu_pipeline_options = #iree_gpu.pipeline_options<no_reduce_shared_memory_bank_conflicts = false, use_igemm_convolution = false>}>>','measured',4.8805,'','eed6c43ce39d682de68d91aab8b673af4ca6209baacf76a64af5a52d1dc6e4ea','2026-12-29 10:36:43',7.06560611724853515625e+00);
INSERT INTO "trials" VALUES(302,74,'{"tile_m": 1, "tile_n": 512, "vector_m": 1, "vector_n": 8, "staging": "direct"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{thread = [1, 8], workgroup = [1, 512]}>, translation_info = <pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [64, 1, 1] subgroup_size = 32, {gpu_pipeline_options = #iree_gpu.pipeline_options<no_reduce_shared_memory_bank_conflicts = false, use_igemm_convolution = false>}>>','abandoned',4.864,'','d9b26c9ae704c0c95e2816ac0fd75e003f43c2dd8218d63ea4daeb930383792c','2026-12-29 10:36:43',7.06560611724853515625e+00);
INSERT INTO "trials" VALUES(317,74,'{"tile_m": 32, "tile_n": 16, "vector_m": 1, "vector_n": 8, "staging": "direct"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{thread = [1, 8], workgroup = [32, 16]}>, translation_info = <pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [64, 1, 1] subgroup_size = 32, {gpu_pipeline_options = #iree_gpu.pipeline_options<no_reduce_shared_memory_bank_conflicts = false, use_igemm_convolution = false>}>>','abandoned',5.088,'','c5af890aa87a4944ac436ed0723ed377b56a917603b44beb7e6929e5b3f754b9','2026-12-29 10:36:43',7.06560611724853515625e+00);
INSERT INTO "trials" VALUES(572,151,'{"pipeline": "Recipe", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 16, "tile_n": 40, "tile_k": 256, "subgroups_m": 1, "subgroups_n": 1, "promote": "inputs", "shared_layout": "swizzled", "order": "transposed", "subgroups_k": 4, "stages": 5, "schedule": "interleaved", "tail": "peeled", "precision": "native", "misaligned": "gathered", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {cache = "l2", misaligned = "gathered", order = "transposed", precision = "native", schedule = "interleaved", shared_layout = "swizzled", stages = 5 : i64, subgroups_k = 4 : i64, subgroups_m = 1 : i64, subgroups_n = 1 : i64, tail = "peeled", tile_k = 256 : i64, tile_m = 16 : i64, tile_n = 40 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_16x40x256_d853f6e1 workgroup_size = [128, 1, 1] subgroup_size = 32>>','measured',3.776,'','924cae69fb0958b1333bcc6d03f9914dbe2ab54f8d69f9ab45b7d87cef4e3a42','2026-12-29 10:38:52',5.53324222564697265625e+00);
INSERT INTO "trials" VALUES(588,151,'{"pipeline": "Recipe", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 16, "tile_n": 40, "tile_k": 128, "subgroups_m": 1, "subgroups_n": 1, "promote": "inputs", "shared_layout": "swizzled", "order": "transposed", "subgroups_k": 4, "stages": 8, "schedule": "interleaved", "tail": "peeled", "precision": "native", "misaligned": "gathered", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {cache = "l2", misaligned = "gathered", order = "transposed", precision = "native", schedule = "interleaved", shared_layout = "swizzled", stages = 8 : i64, subgroups_k = 4 : i64, subgroups_m = 1 : i64, subgroups_n = 1 : i64, tail = "peeled", tile_k = 128 : i64, tile_m = 16 : i64, tile_n = 40 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_16x40x128_ac467891 workgroup_size = [128, 1, 1] subgroup_size = 32>>','measured',3.904,'','37d52aecb6901768e94cc9b0569cf00b3e594926077c5d0cb2ee2d896fa8b598','2026-12-29 10:38:54',5.64399385452270507812e+00);
INSERT INTO "trials" VALUES(589,151,'{"pipeline": "Recipe", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 16, "tile_n": 40, "tile_k": 256, "subgroups_m": 1, "subgroups_n": 1, "promote": "inputs", "shared_layout": "swizzled", "order": "transposed", "subgroups_k": 8, "stages": 5, "schedule": "interleaved", "tail": "peeled", "precision": "native", "misaligned": "gathered", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {cache = "l2", misaligned = "gathered", order = "transposed", precision = "native", schedule = "interleaved", shared_layout = "swizzled", stages = 5 : i64, subgroups_k = 8 : i64, subgroups_m = 1 : i64, subgroups_n = 1 : i64, tail = "peeled", tile_k = 256 : i64, tile_m = 16 : i64, tile_n = 40 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_16x40x256_51e0cc25 workgroup_size = [256, 1, 1] subgroup_size = 32>>','measured',4.096,'','9de50f2991ed7238c5a7f211d4c1405a54cadd3990faca0c5171acea90123e0c','2026-12-29 10:38:54',5.53372716903686523437e+00);
INSERT INTO "trials" VALUES(593,151,'{"pipeline": "Recipe", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 48, "tile_n": 16, "tile_k": 256, "subgroups_m": 1, "subgroups_n": 1, "promote": "inputs", "shared_layout": "swizzled", "order": "transposed", "subgroups_k": 4, "stages": 5, "schedule": "interleaved", "tail": "peeled", "precision": "native", "misaligned": "gathered", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {cache = "l2", misaligned = "gathered", order = "transposed", precision = "native", schedule = "interleaved", shared_layout = "swizzled", stages = 5 : i64, subgroups_k = 4 : i64, subgroups_m = 1 : i64, subgroups_n = 1 : i64, tail = "peeled", tile_k = 256 : i64, tile_m = 48 : i64, tile_n = 16 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_48x16x256_03275f4a workgroup_size = [128, 1, 1] subgroup_size = 32>>','measured',5.6,'','4e6a64bc7fffaa71a939ddd0ac49a7845b1e79989422ff7bc781cbd120470641','2026-12-29 10:38:55',6.02026987075805664062e+00);
INSERT INTO "trials" VALUES(642,173,'{"pipeline": "TileAndFuseDirect", "convolution": "direct", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 256, "tile_n": 4, "tile_k": 16, "subgroups_m": 0, "subgroups_n": 0, "promote": "inputs", "shared_layout": "padded", "order": "default", "tile_g": 1, "taps": 3, "vector_g": 1, "vector_m": 2, "vector_n": 2, "subgroups_k": 1, "stages": 1, "schedule": "sequential", "tail": "unpeeled", "precision": "native", "misaligned": "gathered", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{reduction = [0, 0, 0, 0, 16, 1, 3], thread = [1, 2, 1, 2, 0, 0, 0], workgroup = [1, 4, 2, 128, 0, 0, 0]}>, translation_info = <pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [256, 1, 1] subgroup_size = 32, {gpu_pipeline_options = #iree_gpu.pipeline_options<no_reduce_shared_memory_bank_conflicts = false, use_igemm_convolution = false>}>>','measured',77.473,'','e47960092e5c7fb59640b2acb14bc229118ecc73b70bfd9c7d64e37c7b084ec9','2026-12-29 10:39:06',5.25778083801269531267e+01);
INSERT INTO "trials" VALUES(644,129,'{"pipeline": "Recipe", "intrinsic_qk": "none", "intrinsic_pv": "none", "tile_m": 128, "tile_n": 64, "tile_k": 32, "subgroups_m": 4, "subgroups_n": 1, "subgroups_k": 1, "lanes_head": 1, "vector": 1, "stages": 2, "queries": "shared", "shared_layout": "swizzled"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {queries = "shared", shared_layout = "swizzled", stages = 2 : i64, subgroups_k = 1 : i64, subgroups_m = 4 : i64, tile_k = 32 : i64, tile_m = 128 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_attention_128x32_2efe4d46 workgroup_size = [128, 1, 1] subgroup_size = 32>>','measured',10.624,'','2d902f67c182576774572bec5ab95149ff23a0248642f763d0fd89e30a0bd793','2026-12-29 10:39:06',1.35660877227783203122e+01);
INSERT INTO "trials" VALUES(646,173,'{"pipeline": "TileAndFuseDirect", "convolution": "direct", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 64, "tile_n": 4, "tile_k": 16, "subgroups_m": 0, "subgroups_n": 0, "promote": "inputs", "shared_layout": "padded", "order": "default", "tile_g": 1, "taps": 3, "vector_g": 1, "vector_m": 2, "vector_n": 2, "subgroups_k": 1, "stages": 1, "schedule": "sequential", "tail": "unpeeled", "precision": "native", "misaligned": "gathered", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{reduction = [0, 0, 0, 0, 16, 1, 3], thread = [1, 2, 1, 2, 0, 0, 0], workgroup = [1, 4, 1, 64, 0, 0, 0]}>, translation_info = <pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [64, 1, 1] subgroup_size = 32, {gpu_pipeline_options = #iree_gpu.pipeline_options<no_reduce_shared_memory_bank_conflicts = false, use_igemm_convolution = false>}>>','measured',72.417,'','0a7af6bc472dbba47075145e61967a66642bd25559eb4e763a8fde1b3ada6ff7','2026-12-29 10:39:06',5.31894378662109375017e+01);
INSERT INTO "trials" VALUES(648,129,'{"pipeline": "Recipe", "intrinsic_qk": "none", "intrinsic_pv": "none", "tile_m": 64, "tile_n": 64, "tile_k": 32, "subgroups_m": 4, "subgroups_n": 1, "subgroups_k": 1, "lanes_head": 1, "vector": 1, "stages": 2, "queries": "registers", "shared_layout": "swizzled"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {queries = "registers", shared_layout = "swizzled", stages = 2 : i64, subgroups_k = 1 : i64, subgroups_m = 4 : i64, tile_k = 32 : i64, tile_m = 64 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_attention_64x32_6b2986cb workgroup_size = [128, 1, 1] subgroup_size = 32>>','measured',10.208,'','30abd19a2a06b43ec9181153006da56fe3f8215a2858ced0812b98eceb6988c4','2026-12-29 10:39:06',1.44787168502807617187e+01);
INSERT INTO "trials" VALUES(658,173,'{"pipeline": "TileAndFuseDirect", "convolution": "direct", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 512, "tile_n": 2, "tile_k": 16, "subgroups_m": 0, "subgroups_n": 0, "promote": "inputs", "shared_layout": "padded", "order": "default", "tile_g": 1, "taps": 3, "vector_g": 1, "vector_m": 2, "vector_n": 2, "subgroups_k": 1, "stages": 1, "schedule": "sequential", "tail": "unpeeled", "precision": "native", "misaligned": "gathered", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{reduction = [0, 0, 0, 0, 16, 1, 3], thread = [1, 2, 1, 2, 0, 0, 0], workgroup = [1, 2, 4, 128, 0, 0, 0]}>, translation_info = <pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [256, 1, 1] subgroup_size = 32, {gpu_pipeline_options = #iree_gpu.pipeline_options<no_reduce_shared_memory_bank_conflicts = false, use_igemm_convolution = false>}>>','measured',73.857,'','e8485290dd8e8beadab312c03b4cd7d25ffff4bbce49bd151d91f1cda2daf652','2026-12-29 10:39:07',5.28060836791992187482e+01);
INSERT INTO "trials" VALUES(659,173,'{"pipeline": "TileAndFuseDirect", "convolution": "direct", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 128, "tile_n": 2, "tile_k": 16, "subgroups_m": 0, "subgroups_n": 0, "promote": "inputs", "shared_layout": "padded", "order": "default", "tile_g": 1, "taps": 3, "vector_g": 1, "vector_m": 2, "vector_n": 2, "subgroups_k": 1, "stages": 1, "schedule": "sequential", "tail": "unpeeled", "precision": "native", "misaligned": "gathered", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{reduction = [0, 0, 0, 0, 16, 1, 3], thread = [1, 2, 1, 2, 0, 0, 0], workgroup = [1, 2, 1, 128, 0, 0, 0]}>, translation_info = <pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [64, 1, 1] subgroup_size = 32, {gpu_pipeline_options = #iree_gpu.pipeline_options<no_reduce_shared_memory_bank_conflicts = false, use_igemm_convolution = false>}>>','measured',81.089,'','0dbb43848642ddfdeea2c732917badb717ca6f84e9492b83434e554bebdd595b','2026-12-29 10:39:08',5.42717628479003906267e+01);
INSERT INTO "trials" VALUES(660,129,'{"pipeline": "Recipe", "intrinsic_qk": "none", "intrinsic_pv": "none", "tile_m": 128, "tile_n": 64, "tile_k": 32, "subgroups_m": 8, "subgroups_n": 1, "subgroups_k": 1, "lanes_head": 1, "vector": 1, "stages": 2, "queries": "registers", "shared_layout": "swizzled"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {queries = "registers", shared_layout = "swizzled", stages = 2 : i64, subgroups_k = 1 : i64, subgroups_m = 8 : i64, tile_k = 32 : i64, tile_m = 128 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_attention_128x32_8d1e2ba8 workgroup_size = [256, 1, 1] subgroup_size = 32>>','measured',11.04,'','3fbca8468a3bd33673cc0085750ac12b11f02c26d4e6c43b908db36b61c096da','2026-12-29 10:39:08',1.49074316024780273437e+01);
INSERT INTO "trials" VALUES(666,129,'{"pipeline": "Recipe", "intrinsic_qk": "none", "intrinsic_pv": "none", "tile_m": 128, "tile_n": 64, "tile_k": 32, "subgroups_m": 4, "subgroups_n": 1, "subgroups_k": 1, "lanes_head": 1, "vector": 1, "stages": 2, "queries": "registers", "shared_layout": "swizzled"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {queries = "registers", shared_layout = "swizzled", stages = 2 : i64, subgroups_k = 1 : i64, subgroups_m = 4 : i64, tile_k = 32 : i64, tile_m = 128 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_attention_128x32_92c08a5b workgroup_size = [128, 1, 1] subgroup_size = 32>>','measured',12.192,'','2d0a0d5ec48fb2724562d345e6424a3f52aca2aa95e307ecdfda6c49e375c82f','2026-12-29 10:39:09',1.40305023193359374995e+01);
INSERT INTO "trials" VALUES(678,174,'{"pipeline": "Recipe", "convolution": "implicit_gemm", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 64, "tile_n": 160, "tile_k": 16, "subgroups_m": 1, "subgroups_n": 2, "promote": "inputs", "shared_layout": "swizzled", "order": "transposed", "subgroups_k": 1, "stages": 2, "schedule": "sequential", "tail": "peeled", "precision": "native", "misaligned": "narrow", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {cache = "l2", misaligned = "narrow", order = "transposed", precision = "native", schedule = "sequential", shared_layout = "swizzled", stages = 2 : i64, subgroups_k = 1 : i64, subgroups_m = 1 : i64, subgroups_n = 2 : i64, tail = "peeled", tile_k = 16 : i64, tile_m = 64 : i64, tile_n = 160 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_64x160x16_b0139ebb workgroup_size = [64, 1, 1] subgroup_size = 32>>','measured',12.225,'','ebdb6996db7d7b8c98741d45e6c1f7edd9aaf6968712f4441f9477dd5040aaf9','2026-12-29 10:39:11',1.16963119506835937504e+01);
INSERT INTO "trials" VALUES(679,174,'{"pipeline": "Recipe", "convolution": "implicit_gemm", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 128, "tile_n": 80, "tile_k": 16, "subgroups_m": 2, "subgroups_n": 1, "promote": "inputs", "shared_layout": "swizzled", "order": "transposed", "subgroups_k": 1, "stages": 2, "schedule": "sequential", "tail": "peeled", "precision": "native", "misaligned": "narrow", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {cache = "l2", misaligned = "narrow", order = "transposed", precision = "native", schedule = "sequential", shared_layout = "swizzled", stages = 2 : i64, subgroups_k = 1 : i64, subgroups_m = 2 : i64, subgroups_n = 1 : i64, tail = "peeled", tile_k = 16 : i64, tile_m = 128 : i64, tile_n = 80 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_128x80x16_1d2c2f97 workgroup_size = [64, 1, 1] subgroup_size = 32>>','measured',11.52,'','484a84d4916209866c3fd222716efd69cea4465af6251217047926bb799ae054','2026-12-29 10:39:11',1.19076395034790039062e+01);
INSERT INTO "trials" VALUES(680,174,'{"pipeline": "Recipe", "convolution": "implicit_gemm", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 64, "tile_n": 160, "tile_k": 16, "subgroups_m": 1, "subgroups_n": 2, "promote": "inputs", "shared_layout": "swizzled", "order": "transposed", "subgroups_k": 1, "stages": 2, "schedule": "sequential", "tail": "unpeeled", "precision": "native", "misaligned": "narrow", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {cache = "l2", misaligned = "narrow", order = "transposed", precision = "native", schedule = "sequential", shared_layout = "swizzled", stages = 2 : i64, subgroups_k = 1 : i64, subgroups_m = 1 : i64, subgroups_n = 2 : i64, tail = "unpeeled", tile_k = 16 : i64, tile_m = 64 : i64, tile_n = 160 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_64x160x16_709e8ce6 workgroup_size = [64, 1, 1] subgroup_size = 32>>','measured',12.256,'','f6467191ce26d97cff2e8afa47bb253398545271ebd5860fccbcef8b21ffc88e','2026-12-29 10:39:12',1.17367515563964843752e+01);
INSERT INTO "trials" VALUES(689,174,'{"pipeline": "Recipe", "convolution": "implicit_gemm", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 64, "tile_n": 160, "tile_k": 16, "subgroups_m": 1, "subgroups_n": 2, "promote": "inputs", "shared_layout": "swizzled", "order": "default", "subgroups_k": 1, "stages": 2, "schedule": "sequential", "tail": "peeled", "precision": "native", "misaligned": "narrow", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {cache = "l2", misaligned = "narrow", order = "default", precision = "native", schedule = "sequential", shared_layout = "swizzled", stages = 2 : i64, subgroups_k = 1 : i64, subgroups_m = 1 : i64, subgroups_n = 2 : i64, tail = "peeled", tile_k = 16 : i64, tile_m = 64 : i64, tile_n = 160 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_64x160x16_ec5e7251 workgroup_size = [64, 1, 1] subgroup_size = 32>>','measured',12.256,'','a744241c82212c57d19cd951b2d137760d62079660afa05e022834c89895ed55','2026-12-29 10:39:13',1.17371616363525390627e+01);
INSERT INTO "trials" VALUES(810,173,'{"pipeline": "TileAndFuseDirect", "convolution": "direct", "intrinsic": "NV_MMA_SYNC_F32_16x8x16_F16", "tile_m": 1024, "tile_n": 1, "tile_k": 16, "subgroups_m": 0, "subgroups_n": 0, "promote": "inputs", "shared_layout": "padded", "order": "default", "tile_g": 1, "taps": 3, "vector_g": 1, "vector_m": 4, "vector_n": 1, "subgroups_k": 1, "stages": 1, "schedule": "sequential", "tail": "unpeeled", "precision": "native", "misaligned": "gathered", "cache": "l2"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{reduction = [0, 0, 0, 0, 16, 1, 3], thread = [1, 1, 1, 4, 0, 0, 0], workgroup = [1, 1, 8, 128, 0, 0, 0]}>, translation_info = <pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [256, 1, 1] subgroup_size = 32, {gpu_pipeline_options = #iree_gpu.pipeline_options<no_reduce_shared_memory_bank_conflicts = false, use_igemm_convolution = false>}>>','measured',60.321,'','76b62c9c6d78028b4a08773219abf6585be4dd5a213238ecba3548b9406b4aca','2026-12-29 10:39:40',5.81874046325683593741e+01);
INSERT INTO "trials" VALUES(832,129,'{"pipeline": "Recipe", "intrinsic_qk": "none", "intrinsic_pv": "none", "tile_m": 64, "tile_n": 64, "tile_k": 32, "subgroups_m": 4, "subgroups_n": 1, "subgroups_k": 1, "lanes_head": 1, "vector": 1, "stages": 2, "queries": "shared", "shared_layout": "swizzled"}','#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = {queries = "shared", shared_layout = "swizzled", stages = 2 : i64, subgroups_k = 1 : i64, subgroups_m = 4 : i64, tile_k = 32 : i64, tile_m = 64 : i64}}>, translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = @recipe_attention_64x32_c0f60ea2 workgroup_size = [128, 1, 1] subgroup_size = 32>>','measured',9.984,'','438b2ca2a1e77a7bbb8d1359ba98ebd3486b4f892663c70705eabb8167dc228d','2026-12-29 10:39:41',1.49958133697509765625e+01);
CREATE TABLE wins (
             dispatch_id INTEGER PRIMARY KEY REFERENCES dispatches,
             trial_id INTEGER NOT NULL REFERENCES trials,
             default_us REAL NOT NULL,
             tuned_us REAL NOT NULL,
             digest TEXT NOT NULL,
             confirmed_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
INSERT INTO "wins" VALUES(74,298,8.48,3.104,'c45878cfd5a2bc94da657b669bc200ac0d3f059c35e5f22c61f7ae4a33bb6620','2026-12-29 10:36:46');
INSERT INTO "wins" VALUES(129,832,21.729,9.92,'438b2ca2a1e77a7bbb8d1359ba98ebd3486b4f892663c70705eabb8167dc228d','2026-12-29 10:39:48');
INSERT INTO "wins" VALUES(151,572,27.072,3.808,'924cae69fb0958b1333bcc6d03f9914dbe2ab54f8d69f9ab45b7d87cef4e3a42','2026-12-29 10:39:01');
INSERT INTO "wins" VALUES(173,810,167.394,60.417,'76b62c9c6d78028b4a08773219abf6585be4dd5a213238ecba3548b9406b4aca','2026-12-29 10:39:47');
INSERT INTO "wins" VALUES(174,679,45.441,11.52,'484a84d4916209866c3fd222716efd69cea4465af6251217047926bb799ae054','2026-12-29 10:39:22');
CREATE INDEX dispatches_by_family ON dispatches (family);
COMMIT;
