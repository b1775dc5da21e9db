-- A store as format 8 wrote it. Never edit this: every later release must open it.
PRAGMA application_id = 1230140526;
PRAGMA user_version = 8;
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
             iree_version TEXT NOT NULL, sizes TEXT NOT NULL DEFAULT '', exactly_as TEXT NOT NULL DEFAULT '', fingerprint TEXT NOT NULL DEFAULT '', family TEXT NOT NULL DEFAULT '', volumes TEXT NOT NULL DEFAULT '[]', has_wrong_default INTEGER NOT NULL DEFAULT 0);
INSERT INTO "dispatches" VALUES(1,'df4827c373c4b39d58c142f0c1f5106167f00f046cfb4f744dd4fe4cd67ffd54','gemm:8x16x8,f32,nn','module {
  flow.executable private @dispatch {
    flow.executable.export public @kernel workgroups() -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      flow.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @kernel(%arg0: !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>>, %arg1: !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x16xf32>>, %arg2: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8x16xf32>>) {
        %cst = arith.constant 0.000000e+00 : f32
        %0 = iree_tensor_ext.dispatch.tensor.load %arg0, offsets = [0, 0], sizes = [8, 8], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x8xf32>> -> tensor<8x8xf32>
        %1 = iree_tensor_ext.dispatch.tensor.load %arg1, offsets = [0, 0], sizes = [8, 16], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8x16xf32>> -> tensor<8x16xf32>
        %2 = tensor.empty() : tensor<8x16xf32>
        %3 = linalg.fill ins(%cst : f32) outs(%2 : tensor<8x16xf32>) -> tensor<8x16xf32>
        %4 = linalg.matmul ins(%0, %1 : tensor<8x8xf32>, tensor<8x16xf32>) outs(%3 : tensor<8x16xf32>) -> tensor<8x16xf32>
        iree_tensor_ext.dispatch.tensor.store %4, %arg2, offsets = [0, 0], sizes = [8, 16], strides = [1, 1] : tensor<8x16xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8x16xf32>>
        return
      }
    }
  }
  func.func @main(%arg0: tensor<8x8xf32>, %arg1: tensor<8x16xf32>) -> tensor<8x16xf32> {
    %0 = flow.dispatch @dispatch::@kernel(%arg0, %arg1) : (tensor<8x8xf32>, tensor<8x16xf32>) -> tensor<8x16xf32>
    return %0 : tensor<8x16xf32>
  }
}','host','[]','AMD EPYC (local-sync, cores: 1)','host','3.14.0rc20261115','m=8','default','0123456789abcdef','gemm 32 kx','[1, 8, 16, 8]',0);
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
INSERT INTO "measurements" VALUES(1,1,'gemm:8x16x8,f32,nn',2.5,1.25,NULL,1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(2,1,'gemm:8x16x8,f32,nn',2.6,1.3,1.0,1,'gemm',2048.0,1280.0,0.192,48.0);
CREATE TABLE model_times (
             run_id INTEGER NOT NULL REFERENCES runs,
             name TEXT NOT NULL,
             default_ms REAL NOT NULL,
             tuned_ms REAL NOT NULL);
INSERT INTO "model_times" VALUES(2,'model.mlir: main',3.0,2.0);
CREATE TABLE pieces (
             dispatch_id INTEGER NOT NULL REFERENCES rewrites,
             piece_id INTEGER NOT NULL REFERENCES dispatches,
             trial_id INTEGER REFERENCES trials,
             default_us REAL,
             tuned_us REAL,
             digest TEXT,
             UNIQUE (dispatch_id, piece_id));
INSERT INTO "pieces" VALUES(1,1,1,2.0,0.75,'cd');
CREATE TABLE rewrites (
             dispatch_id INTEGER PRIMARY KEY REFERENCES dispatches,
             label TEXT NOT NULL,
             spec TEXT NOT NULL,
             default_us REAL,
             tuned_us REAL,
             digest TEXT,
             confirmed_at TEXT);
INSERT INTO "rewrites" VALUES(1,'split-K in 2 parts','module {}',2.5,1.0,'ef','2026-12-29 10:00:00');
CREATE TABLE runs (
             id INTEGER PRIMARY KEY,
             command TEXT NOT NULL,
             inputs TEXT NOT NULL,
             finished_at TEXT NOT NULL, contents TEXT NOT NULL DEFAULT '[]');
INSERT INTO "runs" VALUES(1,'tune','[]','2026-12-25 10:00:00','[]');
INSERT INTO "runs" VALUES(2,'compare','["gemm:8x16x8,f32,nn"]','2026-12-27 10:00:00','["0123456789abcdef"]');
CREATE TABLE trials (
             id INTEGER PRIMARY KEY,
             dispatch_id INTEGER NOT NULL REFERENCES dispatches,
             knobs TEXT NOT NULL,
             config TEXT NOT NULL,
             status TEXT NOT NULL,
             time_us REAL,
             detail TEXT NOT NULL,
             digest TEXT,
             finished_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, estimate_us REAL, is_doubted INTEGER NOT NULL DEFAULT 0,
             UNIQUE (dispatch_id, config));
INSERT INTO "trials" VALUES(1,1,'{"tile_m": 8, "tile_n": 16, "vector_m": 8, "vector_n": 16, "vector_k": 4}','#iree_codegen.compilation_info<lowering_config = #iree_cpu.lowering_config<distribution = [8, 16, 0], vector_common_parallel = [8, 16, 0], vector_reduction = [0, 0, 4]>, translation_info = <pipeline = #iree_cpu.pipeline<DoubleTilingExpert>>>','abandoned',5.68982978723404198007e-01,'','b06077e8f4936c48325faac4d56d92d6c9da3cd6a0ed4db64d151c1836854ffb','2026-12-25 09:52:13',2.25,0);
INSERT INTO "trials" VALUES(2,1,'{"tile_m": 8, "tile_n": 16, "vector_m": 8, "vector_n": 16, "vector_k": 2}','#iree_codegen.compilation_info<lowering_config = #iree_cpu.lowering_config<distribution = [8, 16, 0], vector_common_parallel = [8, 16, 0], vector_reduction = [0, 0, 2]>, translation_info = <pipeline = #iree_cpu.pipeline<DoubleTilingExpert>>>','compile-timeout',NULL,'still compiling after 0.001 s',NULL,'2026-12-25 09:52:19',NULL,0);
CREATE TABLE wins (
             dispatch_id INTEGER PRIMARY KEY REFERENCES dispatches,
             trial_id INTEGER NOT NULL REFERENCES trials,
             default_us REAL NOT NULL,
             tuned_us REAL NOT NULL,
             digest TEXT NOT NULL,
             confirmed_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
INSERT INTO "wins" VALUES(1,1,2.5,1.25,'ab','2026-12-25 10:00:00');
CREATE INDEX dispatches_by_family ON dispatches (family);
COMMIT;
