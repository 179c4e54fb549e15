//! One adapter: its queue, its two shaders, and transfers to and from it.

use std::sync::{Arc, OnceLock, mpsc};

use wgpu::util::DeviceExt;
use wgpu::{BufferUsages, DeviceType};

use crate::error::{Error, Result};
use crate::native::backend::Adapter;

/// Keeps every index within 32 bits, and one dispatch short.
const LARGEST_BUFFER: u64 = 256 << 20;

#[derive(Clone, Copy)]
pub(super) enum Shader {
    Product,
    Add,
}

/// One run of a shader: its parameters, the buffer it writes and those it reads, and its workgroups.
pub(super) struct Dispatch<'a> {
    pub parameters: Vec<u32>,
    pub buffers: Vec<&'a wgpu::Buffer>,
    pub groups: [usize; 2],
}

pub(super) struct Card {
    pub adapter: Adapter,
    /// The most elements that one buffer may hold.
    pub capacity: usize,
    device: wgpu::Device,
    queue: wgpu::Queue,
    product: wgpu::ComputePipeline,
    add: wgpu::ComputePipeline,
    /// The first error that the driver reported.
    failure: Arc<OnceLock<String>>,
}

/// The adapters of the best kind: discrete cards before integrated ones, and software last.
pub(super) fn best_adapters() -> Result<Vec<wgpu::Adapter>> {
    let descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    let backends = descriptor.backends;
    let mut adapters = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    let kinds = [
        DeviceType::Cpu,
        DeviceType::Other,
        DeviceType::VirtualGpu,
        DeviceType::IntegratedGpu,
        DeviceType::DiscreteGpu,
    ];
    // One card may be listed under two interfaces, so only one interface is used.
    let rank = |adapter: &wgpu::Adapter| {
        let info = adapter.get_info();
        (kinds.iter().position(|kind| *kind == info.device_type), info.backend == wgpu::Backend::Vulkan)
    };
    let best = adapters.iter().map(rank).max().ok_or_else(|| {
        Error::new(
            "--backend gpu found no GPU adapter: install a Vulkan, Metal or DirectX 12 driver (on Debian, \
             mesa-vulkan-drivers has one in software), or use --backend cpu",
        )
    })?;
    adapters.retain(|adapter| rank(adapter) == best);
    Ok(adapters)
}

impl Card {
    pub fn open(adapter: &wgpu::Adapter) -> Result<Self> {
        let (info, limits) = (adapter.get_info(), adapter.limits());
        let bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(LARGEST_BUFFER);
        let descriptor = wgpu::DeviceDescriptor { required_limits: limits, ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
            .map_err(|error| Error::new(format!("cannot open the GPU adapter {}: {error}", info.name)))?;
        let failure = Arc::new(OnceLock::new());
        let first = Arc::clone(&failure);
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| drop(first.set(error.to_string()))));
        let pipeline = |source| {
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &device.create_shader_module(source),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            })
        };
        let (product, add) = (pipeline(wgpu::include_wgsl!("product.wgsl")), pipeline(wgpu::include_wgsl!("add.wgsl")));
        let adapter = Adapter {
            name: format!("{} ({})", info.name, info.backend),
            software: info.device_type == DeviceType::Cpu,
        };
        let card = Self { adapter, capacity: bytes as usize / size_of::<f32>(), device, queue, product, add, failure };
        card.finish().map(|()| card)
    }

    /// Keeps a failure for the next [`Self::finish`].
    pub fn fail(&self, reason: impl ToString) {
        self.failure.get_or_init(|| reason.to_string());
    }

    pub fn finish(&self) -> Result<()> {
        self.wait();
        match self.failure.get() {
            Some(failure) => Err(Error::new(format!("the GPU adapter {} failed: {failure}", self.adapter.name))),
            None => Ok(()),
        }
    }

    fn wait(&self) {
        if let Err(error) = self.device.poll(wgpu::PollType::wait_indefinitely()) {
            self.fail(error);
        }
    }

    fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub fn zeros(&self, elements: usize) -> wgpu::Buffer {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.buffer((elements * size_of::<f32>()) as u64, usage)
    }

    /// Waits for the copy, so that staging memory never adds up.
    pub fn write(&self, buffer: &wgpu::Buffer, data: &[f32]) {
        self.queue.write_buffer(buffer, 0, bytemuck::cast_slice(data));
        self.queue.submit([]);
        self.wait();
    }

    /// Appends a buffer's elements to `data`.
    pub fn read(&self, buffer: &wgpu::Buffer, data: &mut Vec<f32>) -> Result<()> {
        let staging = self.buffer(buffer.size(), BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, buffer.size());
        self.queue.submit([encoder.finish()]);
        let (sender, mapped) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |outcome| sender.send(outcome).unwrap_or(()));
        self.finish()?;
        match mapped.recv().ok().and_then(Result::ok).and_then(|()| staging.get_mapped_range(..).ok()) {
            Some(bytes) => data.extend_from_slice(bytemuck::cast_slice(&bytes)),
            None => self.fail("a buffer could not be read"),
        }
        self.finish()
    }

    /// Queues the dispatches, which run in order.
    pub fn run(&self, shader: Shader, dispatches: Vec<Dispatch>) {
        if self.failure.get().is_some() {
            return;
        }
        let pipeline = match shader {
            Shader::Product => &self.product,
            Shader::Add => &self.add,
        };
        let layout = pipeline.get_bind_group_layout(0);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(pipeline);
        for Dispatch { parameters, buffers, groups } in dispatches {
            let contents = bytemuck::cast_slice(&parameters);
            let descriptor = wgpu::util::BufferInitDescriptor { label: None, contents, usage: BufferUsages::UNIFORM };
            let uniform = self.device.create_buffer_init(&descriptor);
            let entry =
                |(binding, buffer)| wgpu::BindGroupEntry { binding, resource: wgpu::Buffer::as_entire_binding(buffer) };
            let entries: Vec<_> = (0..).zip(std::iter::once(&uniform).chain(buffers)).map(entry).collect();
            let group = wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries };
            pass.set_bind_group(0, &self.device.create_bind_group(&group), &[]);
            pass.dispatch_workgroups(groups[0] as u32, groups[1] as u32, 1);
        }
        drop(pass);
        self.queue.submit([encoder.finish()]);
    }
}
