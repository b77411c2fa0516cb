//! Functions that the built-in GPU lacks. They exist so that a program starts, and is told which one it has called.
//! The dynamic linker names any other.

use super::error::Code;

macro_rules! absent {
    ($($name:ident)*) => {
        api! {
            fn $($name)|* () {
                Err(Code::NotSupported.because("the built-in GPU lacks this function"))
            }
        }
    };
}

absent! {
    __hipRegisterSurface __hipRegisterTexture hipArray3DCreate hipArray3DGetDescriptor hipArrayCreate hipArrayDestroy
    hipArrayGetDescriptor hipArrayGetInfo hipBindTexture hipBindTexture2D hipBindTextureToArray
    hipBindTextureToMipmappedArray hipChooseDevice hipConfigureCall hipCreateSurfaceObject hipCreateTextureObject
    hipCtxCreate hipCtxDestroy hipCtxDisablePeerAccess hipCtxEnablePeerAccess hipCtxGetApiVersion hipCtxGetCacheConfig
    hipCtxGetCurrent hipCtxGetDevice hipCtxGetFlags hipCtxGetSharedMemConfig hipCtxPopCurrent hipCtxPushCurrent
    hipCtxSetCacheConfig hipCtxSetCurrent hipCtxSetSharedMemConfig hipCtxSynchronize hipDestroyExternalMemory
    hipDestroyExternalSemaphore hipDestroySurfaceObject hipDestroyTextureObject hipDeviceComputeCapability
    hipDeviceDisablePeerAccess hipDeviceEnablePeerAccess hipDeviceGetByPCIBusId hipDeviceGetCacheConfig
    hipDeviceGetDefaultMemPool hipDeviceGetGraphMemAttribute hipDeviceGetMemPool hipDeviceGetP2PAttribute
    hipDeviceGetPCIBusId hipDeviceGetSharedMemConfig hipDeviceGetUuid hipDeviceGraphMemTrim hipDevicePrimaryCtxGetState
    hipDevicePrimaryCtxRelease hipDevicePrimaryCtxReset hipDevicePrimaryCtxRetain hipDevicePrimaryCtxSetFlags
    hipDeviceSetGraphMemAttribute hipDeviceSetMemPool hipDrvGetErrorName hipDrvGetErrorString hipDrvGraphAddMemFreeNode
    hipDrvGraphAddMemcpyNode hipDrvGraphAddMemsetNode hipDrvMemcpy2DUnaligned hipDrvMemcpy3D hipDrvMemcpy3DAsync
    hipDrvPointerGetAttributes hipExtGetLastError hipExtGetLinkTypeAndHopCount hipExtHostAlloc hipExtLaunchKernel
    hipExtLaunchMultiKernelMultiDevice hipExtStreamCreateWithCUMask hipExtStreamGetCUMask
    hipExternalMemoryGetMappedBuffer hipExternalMemoryGetMappedMipmappedArray hipFreeArray hipFreeMipmappedArray
    hipFuncGetAttribute hipGLGetDevices hipGetChannelDesc hipGetFuncBySymbol hipGetMipmappedArrayLevel hipGetProcAddress
    hipGetTextureAlignmentOffset hipGetTextureObjectResourceDesc hipGetTextureObjectResourceViewDesc
    hipGetTextureObjectTextureDesc hipGetTextureReference hipGraphAddBatchMemOpNode hipGraphAddChildGraphNode
    hipGraphAddDependencies hipGraphAddEmptyNode hipGraphAddEventRecordNode hipGraphAddEventWaitNode
    hipGraphAddExternalSemaphoresSignalNode hipGraphAddExternalSemaphoresWaitNode hipGraphAddHostNode
    hipGraphAddKernelNode hipGraphAddMemAllocNode hipGraphAddMemFreeNode hipGraphAddMemcpyNode hipGraphAddMemcpyNode1D
    hipGraphAddMemcpyNodeFromSymbol hipGraphAddMemcpyNodeToSymbol hipGraphAddMemsetNode hipGraphAddNode hipGraphClone
    hipGraphCreate hipGraphDebugDotPrint hipGraphDestroy hipGraphDestroyNode hipGraphExecDestroy hipGraphExecGetFlags
    hipGraphExecUpdate hipGraphGetEdges hipGraphGetNodes hipGraphGetRootNodes hipGraphInstantiate
    hipGraphInstantiateWithFlags hipGraphInstantiateWithParams hipGraphKernelNodeCopyAttributes hipGraphLaunch
    hipGraphNodeFindInClone hipGraphNodeGetDependencies hipGraphNodeGetDependentNodes hipGraphNodeGetEnabled
    hipGraphNodeGetType hipGraphNodeSetEnabled hipGraphNodeSetParams hipGraphReleaseUserObject
    hipGraphRemoveDependencies hipGraphRetainUserObject hipGraphUpload hipGraphicsGLRegisterBuffer
    hipGraphicsGLRegisterImage hipGraphicsMapResources hipGraphicsResourceGetMappedPointer
    hipGraphicsSubResourceGetMappedArray hipGraphicsUnmapResources hipGraphicsUnregisterResource hipHostGetFlags
    hipImportExternalMemory hipImportExternalSemaphore hipIpcCloseMemHandle hipIpcGetEventHandle hipIpcGetMemHandle
    hipIpcOpenEventHandle hipIpcOpenMemHandle hipLaunchByPtr hipLaunchCooperativeKernel
    hipLaunchCooperativeKernelMultiDevice hipMalloc3D hipMalloc3DArray hipMallocArray hipMallocFromPoolAsync
    hipMallocMipmappedArray hipMemAddressFree hipMemAddressReserve hipMemCreate hipMemExportToShareableHandle
    hipMemGetAccess hipMemGetAllocationGranularity hipMemGetAllocationPropertiesFromHandle
    hipMemImportFromShareableHandle hipMemMap hipMemMapArrayAsync hipMemPoolCreate hipMemPoolDestroy
    hipMemPoolExportPointer hipMemPoolExportToShareableHandle hipMemPoolGetAccess hipMemPoolGetAttribute
    hipMemPoolImportFromShareableHandle hipMemPoolImportPointer hipMemPoolSetAccess hipMemPoolSetAttribute
    hipMemPoolTrimTo hipMemPtrGetInfo hipMemRangeGetAttribute hipMemRangeGetAttributes hipMemRelease
    hipMemRetainAllocationHandle hipMemSetAccess hipMemUnmap hipMemcpy2DArrayToArray hipMemcpy2DFromArray
    hipMemcpy2DFromArrayAsync hipMemcpy2DToArray hipMemcpy2DToArrayAsync hipMemcpy3D hipMemcpy3DAsync hipMemcpyAtoA
    hipMemcpyAtoD hipMemcpyAtoH hipMemcpyAtoHAsync hipMemcpyDtoA hipMemcpyFromArray hipMemcpyHtoA hipMemcpyHtoAAsync
    hipMemcpyParam2D hipMemcpyParam2DAsync hipMemcpyPeer hipMemcpyPeerAsync hipMemcpyToArray hipMemset3D
    hipMemset3DAsync hipMipmappedArrayCreate hipMipmappedArrayDestroy hipMipmappedArrayGetLevel
    hipModuleLaunchCooperativeKernel hipModuleLaunchCooperativeKernelMultiDevice
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags hipModuleOccupancyMaxPotentialBlockSizeWithFlags
    hipPointerGetAttribute hipPointerSetAttribute hipSetValidDevices hipSetupArgument hipSignalExternalSemaphoresAsync
    hipStreamAttachMemAsync hipStreamBatchMemOp hipStreamBeginCapture hipStreamBeginCaptureToGraph hipStreamEndCapture
    hipStreamGetCaptureInfo hipStreamGetCaptureInfo_v2 hipStreamGetDevice hipStreamUpdateCaptureDependencies
    hipStreamWaitValue32 hipStreamWaitValue64 hipStreamWriteValue32 hipStreamWriteValue64 hipTexObjectCreate
    hipTexObjectDestroy hipTexObjectGetResourceDesc hipTexObjectGetResourceViewDesc hipTexObjectGetTextureDesc
    hipThreadExchangeStreamCaptureMode hipUnbindTexture hipUserObjectCreate hipUserObjectRelease hipUserObjectRetain
    hipWaitExternalSemaphoresAsync hip_init
}

/// The bits of each of four channels, and their kind.
#[repr(C)]
struct Channels([i32; 5]);

/// It cannot fail, and programs call it on the way to a texture, which is then refused.
#[unsafe(no_mangle)]
extern "C" fn hipCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, kind: i32) -> Channels {
    Channels([x, y, z, w, kind])
}
